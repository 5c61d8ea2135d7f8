# bin/actionlint, for GitHub's workflows.
from_conda actionlint
