package doctor_test

import (
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/blackhole"
	"example.com/muster/internal/lab/realvault"
	"example.com/muster/machine"
)

const (
	vaultFile     = "cloud.conf.d/vault.conf"
	proxmoxSecret = "secret proxmox:password in " + proxmoxFile
)

func TestADroppedVaultIsOneFailure(t *testing.T) {
	s := newSite(t)
	dropped, _ := blackhole.At(t, "127.0.0.1:0")
	s.write(vaultFile, "store: {driver: vault}\nvault: {server: {url: 'https://%s'}, auth: {token: lab-secret}}\n", dropped)
	s.edit(proxmoxFile, lab.ProxmoxPassword, "sdb://store/secret/muster/proxmox")
	s.edit("cloud", lab.MasterPassword, "sdb://store/secret/muster/master")
	s.write("cloud.profiles.d/zone.conf", "zoned: {extends: proxmox-windows, time_zone: 'sdb://store/secret/site/zone'}\n")

	r := s.finds(faults{"vault path": machine.DroppedFault})
	r.says("vault path", dropped.String(), "dropped", "networkPolicy.vault")
	r.blames("vault path", "vault login", proxmoxSecret, "provider proxmox login", "master "+s.master()+" acl", "profile zoned")
	r.passes("provider proxmox path", "provider vcenter privileges")

	s.edit(vCenterFile, "url: ", "url: sdb://store/secret/site/vcenter #")
	s.finds(faults{"vault path": machine.DroppedFault}).blames("vault path", "configuration")
}

func TestWhatARealVaultRefuses(t *testing.T) {
	s := newSite(t)
	vault := realvault.Start(t)
	vault.Put("muster/site", map[string]any{"proxmox": lab.ProxmoxPassword, "host": lab.MasterHost})
	role, secret := vault.AppRole()
	s.write(vaultFile, "%s", vault.Config(map[string]string{"method": "approle", "role_id": role, "secret_id": secret}))
	s.finds(nil).says("vault", "not checked")

	s.edit(proxmoxFile, lab.ProxmoxPassword, "sdb://vault/secret/muster/site/proxmox")
	s.edit(proxmoxFile, "url: ", "url: sdb://vault/secret/muster/site/host #")
	r := s.finds(nil)
	r.passes("vault path", "vault login", proxmoxSecret, "provider proxmox privileges")
	r.says("provider proxmox path", lab.MasterHost)

	r.says("vault login", "takes the approle login")
	logOut := s.doctor.LogOut
	s.doctor.LogOut = nil // as on a worker
	s.finds(nil).says("vault login", "the token that the worker holds", "No new approle login was tried")
	s.doctor.LogOut = logOut

	s.edit(proxmoxFile, "site/proxmox", "site/proxmoz")
	s.finds(faults{proxmoxSecret: machine.SecretFault}).blames(proxmoxSecret, "provider proxmox login")
	s.edit(proxmoxFile, "secret/muster/site/proxmoz", "elsewhere/muster/proxmox")
	s.finds(faults{proxmoxSecret: machine.PermissionFault}).passes("vault login")

	s.edit(vaultFile, secret, "lab-secret-wrong")
	s.finds(faults{"vault login": machine.LoginFault}).blames("vault login", proxmoxSecret)
	s.edit(vaultFile, "lab-secret-wrong", secret)
	vault.Seal()
	s.finds(faults{"vault login": machine.SealedFault})
}

func TestAnUndefinedStoreIsOneFailure(t *testing.T) {
	s := newSite(t)
	s.edit(proxmoxFile, lab.ProxmoxPassword, "sdb://nowhere/proxmox")
	s.edit(vCenterFile, "password: ", "password: sdb://nowhere/vcenter #")
	r := s.finds(faults{proxmoxSecret: machine.SecretFault})
	r.says(proxmoxSecret, `"nowhere" is not defined`)
	r.blames(proxmoxSecret, "configuration", "secret vcenter:password in "+vCenterFile)
}
