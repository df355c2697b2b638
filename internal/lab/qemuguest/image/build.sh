#!/bin/sh
# Builds disk.qcow2, vmlinuz and initrd.img in the current folder, which holds this
# script's files, sources.list and apt.conf. It runs as the first process of its own
# mount and PID namespaces, so no mount or process outlives it.
set -eu
umask 022

mmdebstrap --mode=root --variant=apt --architectures=amd64 --aptopt="$PWD/apt.conf" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*/*' \
	--include=linux-image-cloud-amd64,tiny-initramfs,systemd-sysv,udev,dbus \
	--include=cloud-init,openssh-server,sudo,qemu-guest-agent \
	--include=ifupdown,iproute2,e2fsprogs,openssl,curl,tzdata \
	bookworm root sources.list

chmod -R u=rwX,go=rX rootfs
cp -R rootfs/. root
chroot root /bin/sh -eu <finish.sh

cp root/boot/vmlinuz-* vmlinuz
mv root/initrd.lab initrd.img
mke2fs -q -t ext4 -N 65536 -d root disk.raw 8G
qemu-img convert -f raw -O qcow2 disk.raw disk.qcow2
chmod 644 vmlinuz initrd.img disk.qcow2
