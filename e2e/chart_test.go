package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/nodesim"
	"example.com/muster/internal/lab/realkube"
	"example.com/muster/machine"
)

// The stages share one cluster, which takes long to start.
func TestTeamChartInADefaultDenyNamespace(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	c := newChartSite(t)
	c.aBlockedPathFailsTheInstall()
	c.aFailedOpenInjectorStopsTheWorker()
	c.theWorkerProvisionsUnderItsPolicy()
}

func (c *chartSite) aBlockedPathFailsTheInstall() {
	t := c.t
	c.createNamespace("blocked")
	// The agent would wait for Vault, and Helm for the agent.
	c.install("blocked", c.injectorValues(), "--wait", "--set=networkPolicy.vault.to={192.0.2.1/32}").exits(1).says(c.vaultRule()...)
	var deployments struct{ Items []realkube.Object }
	c.cluster.Do(http.MethodGet, "/apis/apps/v1/namespaces/blocked/deployments", nil, &deployments)
	equal(t, "deployments", nil, deployments.Items)
}

func (c *chartSite) aFailedOpenInjectorStopsTheWorker() {
	t := c.t
	c.createNamespace("injected")
	c.registerSilentInjector("injected")
	c.install("injected", c.injectorValues(), "--wait").exits(1).says("muster-doctor-injected", "failed open")
	c.install("injected", c.injectorValues(), "--set=doctor.before=false,telemetry.prometheus=true").exits(1).says("injector", "failed open")
	contains(t, c.cluster.Log(), "failing open")

	worker := c.node.Pod("injected", "muster-worker")
	ready, why := worker.Ready()
	alive, _ := worker.Alive()
	measured, _ := worker.Get("metrics", "/metrics")
	equal(t, "ready, alive and measured", []bool{false, true, true}, []bool{ready, alive, measured})
	contains(t, why, "/vault/secrets", "injector", "failed open")
	contains(t, worker.Log(), "failed open")
	equal(t, "pollers for work", 0, c.pollers("injected"))

	c.runVaultAgent(worker)
	eventually(t, "the worker takes work", func() bool {
		ready, _ := worker.Ready()
		return ready && c.pollers("injected") > 0
	})
	worker.Kill()
}

func (c *chartSite) theWorkerProvisionsUnderItsPolicy() {
	t := c.t
	c.createNamespace("direct")
	installed := c.install("direct", c.directValues(), "--wait").exits(0).says("STATUS: deployed")
	if strings.Contains(installed.output(), "PodSecurity") {
		t.Error("Pod Security warned of the chart")
	}
	if ready, why := c.node.Pod("direct", "muster-chatops").Ready(); !ready {
		t.Errorf("the gateway is not ready: %s", why)
	}
	worker := c.node.Pod("direct", "muster-worker")
	c.exec(worker, "starter", "up", "-p", dhcp, "web", "--out", "json").ends(machine.Ready)
	c.hasBuilt("web")

	c.removeEgressRule("direct", "muster-worker", c.vaultPort)
	began := time.Now()
	doctor := c.exec(worker, "starter", "doctor").exits(1).says(c.vaultRule()...)
	took := time.Since(began)
	t.Logf("doctor took %s:\n%s", took.Round(100*time.Millisecond), doctor.output())
	// doctor must finish in 15 s. The rest allows for starting a process on a busy machine.
	if took > 45*time.Second {
		t.Error("doctor was late")
	}
	equal(t, "failed checks", 1, strings.Count(doctor.output(), "FAIL"))
}

// vaultRule is what doctor must print when the path to Vault is blocked.
func (c *chartSite) vaultRule() []string {
	return []string{fmt.Sprintf("allow egress to 127.0.0.1/32 on TCP port %d", c.vaultPort), "networkPolicy.vault"}
}

func (c *chartSite) removeEgressRule(namespace, name string, port int) {
	path := "/apis/networking.k8s.io/v1/namespaces/" + namespace + "/networkpolicies/" + name
	var policy struct {
		Spec struct{ Egress []realkube.Object }
	}
	c.cluster.Do(http.MethodGet, path, nil, &policy)
	var kept []realkube.Object
	for _, rule := range policy.Spec.Egress {
		if rule["ports"].([]any)[0].(realkube.Object)["port"] != float64(port) {
			kept = append(kept, rule)
		}
	}
	equal(c.t, "rules removed", 1, len(policy.Spec.Egress)-len(kept))
	c.cluster.Do(http.MethodPatch, path, realkube.Object{"spec": realkube.Object{"egress": kept}}, nil)
	c.node.Sync(namespace)
}

// registerSilentInjector adds a webhook that never answers, with the failure
// policy that Vault's own chart gives it.
func (c *chartSite) registerSilentInjector(namespace string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	c.cluster.Do(http.MethodPost, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", realkube.Object{
		"metadata": realkube.Object{"name": "vault-agent-injector"},
		"webhooks": []realkube.Object{{
			"name": "vault.hashicorp.com", "failurePolicy": "Ignore", "timeoutSeconds": 1, "sideEffects": "None",
			"admissionReviewVersions": []string{"v1"},
			"clientConfig":            realkube.Object{"url": "https://" + listener.Addr().String() + "/mutate"},
			"namespaceSelector":       realkube.Object{"matchLabels": realkube.Object{"kubernetes.io/metadata.name": namespace}},
			"rules": []realkube.Object{{
				"operations": []string{"CREATE"}, "apiGroups": []string{""}, "apiVersions": []string{"v1"}, "resources": []string{"pods"},
			}},
		}},
	}, nil)
	// The API server learns of a webhook a moment after storing it.
	eventually(c.t, "the webhook is called", func() bool {
		_, _ = c.cluster.Try(http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", realkube.Object{ // it is refused afterwards
			"metadata": realkube.Object{"name": "probe"},
			"spec":     realkube.Object{"containers": []realkube.Object{{"name": "probe", "image": "probe"}}},
		}, nil)
		return strings.Contains(c.cluster.Log(), "failing open")
	})
}

// runVaultAgent has the real agent do what the pod's annotations ask.
func (c *chartSite) runVaultAgent(pod *nodesim.Pod) {
	const prefix = "vault.hashicorp.com/"
	asked := pod.Metadata.Annotations
	config := fmt.Sprintf(`vault {
  address = %q
  ca_cert = %q
}
auto_auth {
  method "kubernetes" {
    mount_path = %q
    config = {role = %q, token_path = %q}
  }
}
`, asked[prefix+"service"], c.vault.CAFile, asked[prefix+"auth-path"], asked[prefix+"role"], filepath.Join(pod.Root, "run/muster/vault-token/token"))
	for key, template := range asked {
		if name, ok := strings.CutPrefix(key, prefix+"agent-inject-template-"); ok {
			config += fmt.Sprintf("template {\n  contents = %q\n  destination = %q\n}\n", template, filepath.Join(pod.Root, "vault/secrets", name))
		}
	}
	path := filepath.Join(c.t.TempDir(), "agent.hcl")
	must(c.t, os.WriteFile(path, []byte(config), 0o600))
	launch(c.t, needs.Program(c.t, "vault"), nil, "agent", "-exit-after-auth", "-config="+path).exits(0)
}
