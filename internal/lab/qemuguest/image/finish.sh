# shellcheck shell=sh
# Runs inside the new root, and turns it into a template.

# The guest has no mirror, and keeps none of the host's apt or DNS settings.
rm -f /etc/apt/apt.conf.d/99mmdebstrap /etc/dpkg/dpkg.cfg.d/99mmdebstrap /etc/apt/sources.list.d/*
: >/etc/apt/sources.list
: >/etc/resolv.conf

# Nothing needs these, and each costs time on an emulated processor.
systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer \
	getty@.service getty-static.service serial-getty@.service systemd-pstore.service systemd-binfmt.service \
	dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount \
	modprobe@.service cloud-init-hotplugd.socket
mkdir /etc/systemd/system-generators
for generator in /lib/systemd/system-generators/systemd-*; do
	ln -s /dev/null "/etc/systemd/system-generators/${generator##*/}"
done
systemctl --quiet enable lab-hostname.path lab-hostname.service lab-master-ports.socket

rm -f /etc/update-motd.d/*

useradd --create-home --shell /bin/bash --groups sudo admin

# An update that asks for a restart, in a repository that only WantsReboot turns on.
mkdir -p /lab/updates /tmp/kernel/DEBIAN
cd /lab/updates || exit
build_kernel_package() {
	printf 'Package: lab-kernel\nVersion: %s\nArchitecture: all\nMaintainer: Muster\nDescription: stand-in for a kernel\n' "$1" >/tmp/kernel/DEBIAN/control
	dpkg-deb -Zgzip --build /tmp/kernel lab-kernel.deb
}
build_kernel_package 1
dpkg -i lab-kernel.deb
printf '#!/bin/sh\n: >/run/reboot-required\n' >/tmp/kernel/DEBIAN/postinst
chmod 755 /tmp/kernel/DEBIAN/postinst
build_kernel_package 2
{
	dpkg-deb --field lab-kernel.deb
	echo 'Filename: ./lab-kernel.deb'
	echo "Size: $(stat -c %s lab-kernel.deb)"
	echo "SHA256: $(sha256sum <lab-kernel.deb | cut -c 1-64)"
} >Packages
rm -r /tmp/kernel

# The keys that a careless template keeps. They are made here, where it is quick.
mkdir /lab/stale-minion /lab/stale-host-keys
openssl genrsa -out /lab/stale-minion/minion.pem 2048
openssl rsa -in /lab/stale-minion/minion.pem -pubout -out /lab/stale-minion/minion.pub
mv /etc/ssh/ssh_host_* /lab/stale-host-keys

echo template >/etc/hostname
printf '127.0.0.1\tlocalhost\n127.0.1.1\ttemplate\n' >/etc/hosts
echo LANG=C.UTF-8 >/etc/default/locale
: >/etc/machine-id
rm -f /var/lib/dbus/machine-id
mktirfs -o /initrd.lab -m no -M no \
	--include-modules=virtio_pci,virtio_scsi,sd_mod,virtio_console,virtio_net,ata_piix,sr_mod,isofs "$(ls /lib/modules)"
