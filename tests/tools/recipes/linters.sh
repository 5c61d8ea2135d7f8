# bin/shellcheck, bin/ruff and bin/mypy.
from_pypi ruff==0.17.8 mypy==2.5.0
from_debian shellcheck
launcher shellcheck "$PREFIX/usr/bin/shellcheck"
