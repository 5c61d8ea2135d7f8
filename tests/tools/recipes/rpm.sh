# bin/rpm, bin/rpmbuild and bin/rpmkeys.
from_debian rpm rpm-common
for program in rpm rpmbuild rpmkeys; do
    launcher "$program" "RPM_CONFIGDIR=$PREFIX/usr/lib/rpm" "$PREFIX/usr/bin/$program"
done
