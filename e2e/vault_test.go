package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/realkube"
	"example.com/muster/internal/lab/realvault"
	"example.com/muster/machine"
)

// movePasswordsTo leaves none in the files that a worker reads. The master's is
// not yet in Vault either.
func (s *workerSite) movePasswordsTo(vault *realvault.Vault) (profile string) {
	s.t.Helper()
	vault.Put("muster/proxmox", map[string]any{"user": lab.ProxmoxUser, "password": lab.ProxmoxPassword})
	vault.Put("muster/vcenter", map[string]any{"password": lab.VCenterPassword})
	vault.Put("muster/guest", map[string]any{"password": s.Password, "dsn": "lab-secret-dsn"})
	s.edit("cloud.providers.d/proxmox.conf", lab.ProxmoxPassword, "sdb://vault/secret/muster/proxmox/password")
	s.edit("cloud.providers.d/proxmox.conf", lab.ProxmoxUser, "sdb://vault/secret/muster/proxmox?user")
	s.edit("cloud.providers.d/vcenter.conf", lab.VCenterPassword, "sdb://vault/secret/muster/vcenter?password")
	s.edit("cloud", lab.MasterPassword, "sdb://vault/secret/muster/master/password")
	for _, file := range []string{"cloud.profiles.d/proxmox.conf", "cloud.profiles.d/vcenter.conf"} {
		s.edit(file, s.Password, "sdb://vault/secret/muster/guest/password")
	}
	must(s.t, filepath.WalkDir(s.configDir, func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), "password: lab-secret") {
			s.t.Errorf("%s still holds a password", path)
		}
		return err
	}))
	return s.profile(dhcp, "grains: {database: 'sdb://vault/secret/muster/guest/dsn'}")
}

// survivesSealAndRotation provisions a machine with every password in vault. key
// has the settings that let a program in to Temporal.
func (s *workerSite) survivesSealAndRotation(vault *realvault.Vault, key []string, credentials ...string) {
	profile := s.movePasswordsTo(vault)
	s.start("validate", "-p", profile, "web").exits(0).says(`"database": "********"`)

	workerWithoutKey := s.startWorker(s.configDir).lacks("Temporal")
	workerWithoutKey.kill()
	s.env = append(s.env, key...)
	worker := s.startWorker(s.configDir).lacks("has no secret at secret/muster/master", "muster:masters:", "password in cloud")
	vault.Put("muster/master", map[string]any{"password": lab.MasterPassword})
	worker.getsReady()

	up, hold := s.stoppedInClone(pvesim.Stub, profile, "web")
	vault.Seal()
	worker.lacks("is sealed")
	hold.Release()
	s.waitsFor(up, "web", "is sealed")
	s.start("status", "web").exits(0).says("is sealed")

	// The servers get their new passwords before Vault does, and the guest never.
	s.Cluster.SetPassword(lab.ProxmoxUser, "lab-secret-proxmox-2")
	s.Master.SetPassword(lab.MasterUser, "lab-secret-master-2")
	logins := s.Cluster.Logins()
	s.Cluster.ExpireTickets()
	s.Master.ExpireTokens()
	vault.Unseal()
	s.waitsFor(up, "web", "in the middle of a rotation")
	vault.Put("muster/guest", map[string]any{"password": "lab-secret-guest-2", "dsn": "lab-secret-dsn-2"})
	vault.Put("muster/master", map[string]any{"password": "lab-secret-master-2"})
	vault.Put("muster/proxmox", map[string]any{"user": lab.ProxmoxUser, "password": "lab-secret-proxmox-2"})
	up.ends(machine.Ready)
	s.hasBuilt("web")
	equal(s.t, "logins to Proxmox, one with each password", 2, s.Cluster.Logins()-logins)
	equal(s.t, "the grain", any("lab-secret-dsn-2"), s.Master.Grains("web")["database"])

	histories := s.allHistories("web")
	contains(s.t, histories, "win_password", lab.ProxmoxUser)
	for _, secret := range append(credentials, "lab-secret", "hvs.") {
		if strings.Contains(histories+worker.output(), secret) {
			s.t.Errorf("a history or the worker's log holds %.12q", secret)
		}
	}
}

func TestTeamVaultByAppRoleAndTemporalByAPIKey(t *testing.T) {
	s := newWorkerSite(t)
	vault := realvault.Start(t)
	roleID, secretID := vault.AppRole()
	s.write("cloud.conf.d/vault.conf", "%s", vault.Config(map[string]string{
		"method": "approle", "role_id": roleID, "secret_id": "secret-file:" + s.write("secret-id", "%s\n", secretID),
	}))
	s.survivesSealAndRotation(vault, s.needingAPIKey(), secretID)
}

func TestTeamVaultByKubernetesLoginAndTemporalByMutualTLS(t *testing.T) {
	s := newWorkerSite(t)
	cluster := realkube.Start(t)
	vault := realvault.Start(t)
	cluster.Namespace("muster", nil)
	cluster.ServiceAccount("muster", "worker")
	vault.Kubernetes(realvault.Cluster{URL: cluster.URL, CA: cluster.CA, ReviewerToken: cluster.ReviewerToken(), Namespace: "muster", ServiceAccount: "worker"})
	s.write("cloud.conf.d/vault.conf", "%s", vault.Config(map[string]string{
		"method": "kubernetes", "role": "muster", "token_file": s.write("token", "%s", cluster.Token("muster", "worker", "another")),
	}))
	s.profile(dhcp, "win_password: sdb://vault/secret/muster/guest/password")
	s.startWorker(s.configDir).lacks("refused the kubernetes login", "audience").kill()

	token := cluster.Token("muster", "worker", "vault")
	s.write("token", "%s", token)
	s.survivesSealAndRotation(vault, s.needingCertificate(), token)
}
