# packaging/build has filled the build root, so rpmbuild neither empties nor rewrites it.
%global __spec_install_pre %{nil}
%global __spec_install_post %{nil}
%global _build_id_links none
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# Amazon Linux 2's rpm reads no zstd.
%global _binary_payload w6.gzdio

Name: nodeboot
Version: %{nodeboot_version}
Release: 1
Summary: Turns a fresh EC2 instance into a Kubernetes node
License: Apache-2.0
AutoReqProv: no
Requires: glibc >= %{glibc_version}, ca-certificates
Requires(post,preun): systemd, coreutils

%description
nodeboot reads a short stub from user data, fetches and decrypts the node's
configuration, runs its hooks and starts kubelet.

%post
%include %{_sourcedir}/scriptlets.sh
if [ "$1" = 1 ]; then on_install; fi

%preun
%include %{_sourcedir}/scriptlets.sh
if [ "$1" = 0 ]; then on_removal; fi

%files
%defattr(-,root,root,-)
/usr/bin/nodeboot
/usr/lib/systemd/system/*
/usr/share/nodeboot
/usr/share/bash-completion/completions/nodeboot
/usr/share/fish/vendor_completions.d/nodeboot.fish
/usr/share/zsh/site-functions/_nodeboot
%license /usr/share/licenses/nodeboot
%doc /usr/share/man/man1/nodeboot.1.gz
