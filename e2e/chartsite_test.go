package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/netpolicy"
	"example.com/muster/internal/lab/nodesim"
	"example.com/muster/internal/lab/realkube"
	"example.com/muster/internal/lab/realvault"
)

// labInPod is where pods find the lab's installers, keys and certificates.
const labInPod = "/srv/lab"

// chartSite is a lab with Kubernetes, Vault and Temporal beside it.
type chartSite struct {
	*site
	cluster   *realkube.Cluster
	node      *nodesim.Node
	vault     *realvault.Vault
	vaultPort int
	// temporalTLS is the Secret that lets a pod into Temporal.
	temporalTLS map[string]string
	passwords   map[string]any
}

func newChartSite(t *testing.T) *chartSite {
	c := &chartSite{site: newSerialSite(t, lab.Options{}), cluster: realkube.Start(t), vault: realvault.Start(t)}
	c.cluster.StartControllers()
	c.temporalTLS = startTemporalBehindMutualTLS(t, "blocked", "injected", "direct")
	c.vaultPort = portOfURL(t, c.vault.URL)
	c.passwords = map[string]any{"proxmox": lab.ProxmoxPassword, "vcenter": lab.VCenterPassword, "master": lab.MasterPassword, "guest": c.Password}
	c.vault.Put("muster/passwords", c.passwords)
	c.vault.Kubernetes(realvault.Cluster{
		URL: c.cluster.URL, CA: c.cluster.CA, ReviewerToken: c.cluster.ReviewerToken(),
		Namespace: "blocked,injected,direct", ServiceAccount: "muster-worker,muster-doctor",
	})

	// The lab's own folder has the passwords in it.
	files := t.TempDir()
	c.eachFile(filepath.Dir(c.configDir), func(name string, content []byte) {
		if !strings.HasPrefix(name, "etc/") {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(files, name)), 0o700))
			must(t, os.WriteFile(filepath.Join(files, name), content, 0o600))
		}
	})
	temporal := netip.MustParseAddr(temporalPodAddress)
	c.node = nodesim.Start(t, c.cluster, nodesim.Config{
		Programs:   filepath.Dir(binary(t, "worker")),
		Claims:     map[string]string{"lab": files},
		Neighbours: []netpolicy.Endpoint{{Addr: temporal, Namespace: "temporal"}},
		Hosts:      map[string]netip.Addr{"frontend.temporal": temporal},
	})
	return c
}

func (c *chartSite) eachFile(dir string, visit func(name string, content []byte)) {
	must(c.t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		if os.IsNotExist(err) {
			return nil // the lab was replacing its state file
		}
		visit(name, content)
		return err
	}))
}

// createNamespace makes one that enforces restricted Pod Security and denies all traffic.
func (c *chartSite) createNamespace(name string) {
	c.cluster.Namespace(name, map[string]string{"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"})
	c.cluster.Do(http.MethodPost, "/apis/networking.k8s.io/v1/namespaces/"+name+"/networkpolicies", realkube.Object{
		"metadata": realkube.Object{"name": "default-deny"},
		"spec":     realkube.Object{"podSelector": realkube.Object{}, "policyTypes": []string{"Ingress", "Egress"}},
	}, nil)
	ca, err := os.ReadFile(c.vault.CAFile)
	must(c.t, err)
	c.createSecret(name, "vault-ca", map[string]string{"ca.crt": string(ca)})
	c.createSecret(name, "temporal", c.temporalTLS)
}

func (c *chartSite) createSecret(namespace, name string, data map[string]string) {
	c.cluster.Do(http.MethodPost, "/api/v1/namespaces/"+namespace+"/secrets", realkube.Object{"metadata": realkube.Object{"name": name}, "stringData": data}, nil)
}

// values returns the chart's values for the lab. Each password is reference followed by
// its name.
func (c *chartSite) values(reference string) realkube.Object {
	replacements := []string{filepath.Dir(c.configDir), labInPod}
	for name, password := range c.passwords {
		replacements = append(replacements, password.(string), reference+name)
	}
	config := map[string]string{}
	c.eachFile(c.configDir, func(name string, content []byte) {
		text, _, _ := strings.Cut(string(content), "  chat:\n")
		config[name] = strings.NewReplacer(replacements...).Replace(text)
		if strings.Contains(config[name], "lab-secret") {
			c.t.Errorf("%s still has a password", name)
		}
	})
	var cloud struct {
		Muster struct{ Masters []struct{ URL string } }
	}
	must(c.t, yaml.Unmarshal([]byte(config["cloud"]), &cloud))
	onLoopback := func(port int) realkube.Object {
		return realkube.Object{"to": []string{"127.0.0.1/32"}, "ports": []int{port}}
	}
	return realkube.Object{
		"image":  realkube.Object{"tag": "test"},
		"config": config,
		"temporal": realkube.Object{
			"address": "frontend.temporal:7233",
			"tls":     realkube.Object{"serverName": temporalPodAddress, "caSecret": "temporal", "clientSecret": "temporal"},
		},
		"vault": realkube.Object{"mode": "kubernetes", "url": c.vault.URL, "caSecret": "vault-ca", "role": "muster"},
		"worker": realkube.Object{
			"replicas":     1,
			"volumes":      []realkube.Object{{"name": "lab", "persistentVolumeClaim": realkube.Object{"claimName": "lab"}}},
			"volumeMounts": []realkube.Object{{"name": "lab", "mountPath": labInPod}},
		},
		"networkPolicy": realkube.Object{
			"temporal": realkube.Object{"to": []realkube.Object{
				{"namespaceSelector": realkube.Object{"matchLabels": realkube.Object{"kubernetes.io/metadata.name": "temporal"}}},
			}},
			"vault":   realkube.Object{"to": []string{"127.0.0.1/32"}},
			"proxmox": onLoopback(c.ProxmoxPort),
			"vcenter": onLoopback(c.VCenter.Port()),
			"masters": onLoopback(portOfURL(c.t, cloud.Muster.Masters[0].URL)),
			"guests":  realkube.Object{"to": []string{lab.DHCPRange().String()}, "ports": []int{c.Ports.WinRM, c.Ports.SMB}},
		},
	}
}

func (c *chartSite) injectorValues() realkube.Object {
	values := c.values("secret-file:/vault/secrets/")
	secrets := realkube.Object{}
	for name := range c.passwords {
		secrets[name] = realkube.Object{"path": "secret/data/muster/passwords", "key": name}
	}
	vault := values["vault"].(realkube.Object)
	vault["mode"] = "injector"
	vault["injector"] = realkube.Object{"secrets": secrets}
	return values
}

// directValues have the gateway too, whose Secret they put in the namespace "direct".
func (c *chartSite) directValues() realkube.Object {
	text, err := os.ReadFile(filepath.Join(c.configDir, "cloud"))
	must(c.t, err)
	var cloud struct {
		Muster struct {
			Chat struct {
				Slack  map[string]string
				Access []realkube.Object
			}
		}
	}
	must(c.t, yaml.Unmarshal(text, &cloud))
	chat := cloud.Muster.Chat
	c.createSecret("direct", "slack", chat.Slack)

	values := c.values("sdb://vault/secret/muster/passwords/")
	values["chatops"] = realkube.Object{"enabled": true, "secrets": []string{"slack"}, "chat": realkube.Object{
		"access": chat.Access,
		"slack": realkube.Object{
			"api_url": chat.Slack["api_url"], "bot_token": "secret-file:/run/secrets/slack/bot_token", "app_token": "secret-file:/run/secrets/slack/app_token",
		},
	}}
	values["networkPolicy"].(realkube.Object)["slack"] = realkube.Object{"to": []string{"127.0.0.1/32"}, "ports": []int{portOfURL(c.t, chat.Slack["api_url"])}}
	return values
}

// install runs Helm to its end, while the node runs the pods. Each Kubernetes namespace
// uses the Temporal namespace of the same name.
func (c *chartSite) install(namespace string, values realkube.Object, flags ...string) *process {
	c.t.Helper()
	text, err := json.Marshal(values)
	must(c.t, err)
	file := filepath.Join(c.t.TempDir(), "values.json")
	must(c.t, os.WriteFile(file, text, 0o600))
	chart, err := filepath.Abs("../deployments/helm/muster")
	must(c.t, err)
	helm := launch(c.t, needs.Program(c.t, "helm"), []string{"HOME=" + c.t.TempDir()}, append([]string{
		"upgrade", "--install", "muster", chart, "--kubeconfig=" + c.cluster.Kubeconfig, "--namespace=" + namespace,
		"--values=" + file, "--set=temporal.namespace=" + namespace,
	}, flags...)...)
	*c.processes = append(*c.processes, helm)
	eventually(c.t, "Helm has ended", func() bool {
		c.node.Sync(namespace)
		time.Sleep(200 * time.Millisecond)
		return closed(helm.ended)()
	})
	c.t.Logf("helm install in %s:\n%s", namespace, helm.output())
	return helm
}

// exec is `kubectl exec`.
func (c *chartSite) exec(pod *nodesim.Pod, arguments ...string) *process {
	command := pod.Command(arguments...)
	p := launch(c.t, "env", nil, append(append([]string{"-i"}, command.Env...), append([]string{command.Path}, command.Args[1:]...)...)...)
	*c.processes = append(*c.processes, p)
	return p
}

// pollers counts the workers that poll the shared task queue.
func (c *chartSite) pollers(namespace string) int {
	var queue struct{ Pollers []realkube.Object }
	launch(c.t, needs.Program(c.t, "temporal"), nil, "task-queue", "describe", "--address="+plainTemporalAddress,
		"--namespace="+namespace, "--task-queue=muster", "--output=json").exits(0).decode(&queue)
	return len(queue.Pollers)
}

func portOfURL(t *testing.T, address string) (port int) {
	t.Helper()
	parsed, err := url.Parse(address)
	must(t, err)
	_, err = fmt.Sscan(parsed.Port(), &port)
	must(t, err)
	return port
}
