# bin/rpm, bin/rpmbuild and bin/rpm2archive.
from_debian rpm rpm-common rpm2cpio
for program in rpm rpmbuild rpm2archive; do
    launcher "$program" "RPM_CONFIGDIR=$PREFIX/usr/lib/rpm" "$PREFIX/usr/bin/$program"
done
