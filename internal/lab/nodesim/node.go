// Package nodesim stands in for a kubelet and a CNI. It runs the pods that a real API
// server stores as local processes, each with its pod's command, environment, user and
// files in a root folder of its own, and with its egress policies as nftables rules.
// Start with [Start] and [Node.Sync].
//
// It needs root, and a network namespace that the test made for itself. All pods share
// that namespace, so two pods cannot listen on one port.
package nodesim

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/netpolicy"
	"example.com/muster/internal/lab/realkube"
)

const nodeName = "node"

// Config describes what the node has to offer its pods.
type Config struct {
	// Programs is the folder that every image has as /usr/local/bin.
	Programs string
	// Claims has the folder behind each PersistentVolumeClaim.
	Claims map[string]string
	// Neighbours are the pods that policies may select, beside the DNS server.
	Neighbours []netpolicy.Endpoint
	// Hosts is all that the cluster's DNS server knows.
	Hosts map[string]netip.Addr
}

// Node is the simulated node. It does nothing in the background, and its methods must be
// called from the test's goroutine.
type Node struct {
	t       testing.TB
	cluster *realkube.Cluster
	config  Config
	nft     string
	pods    []*Pod
	// logs has a *Pod for each namespace/name.
	logs sync.Map
}

// Start registers the node, so that the API server can serve its pods' logs.
func Start(t testing.TB, cluster *realkube.Cluster, config Config) *Node {
	t.Helper()
	n := &Node{t: t, cluster: cluster, config: config, nft: needs.Program(t, "nft")}
	if interfaces, err := net.Interfaces(); err != nil || hasOutsideLink(interfaces) {
		t.Fatalf("the node needs a network namespace with only loopback up, and has %v (%v)", interfaces, err)
	}
	n.config.Neighbours = append([]netpolicy.Endpoint{n.startDNS()}, config.Neighbours...)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		if pod, ok := n.logs.Load(r.PathValue("namespace") + "/" + r.PathValue("pod")); ok {
			_, _ = io.WriteString(w, pod.(*Pod).Log()) // the reader may have left
		}
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	cluster.Do(http.MethodPost, "/api/v1/nodes", realkube.Object{
		"metadata": realkube.Object{"name": nodeName},
		"status": realkube.Object{
			"addresses":       []realkube.Object{{"type": "InternalIP", "address": "127.0.0.1"}},
			"daemonEndpoints": realkube.Object{"kubeletEndpoint": realkube.Object{"Port": server.Listener.Addr().(*net.TCPAddr).Port}},
		},
	}, nil)
	return n
}

func hasOutsideLink(interfaces []net.Interface) bool {
	for _, link := range interfaces {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return true
		}
	}
	return false
}

// Sync starts a namespace's new pods, brings their rules up to date, and reports
// their state to the API server.
func (n *Node) Sync(namespace string) {
	n.t.Helper()
	var stored struct{ Items []manifest }
	n.cluster.Do(http.MethodGet, "/api/v1/namespaces/"+namespace+"/pods?fieldSelector=spec.nodeName%3D", nil, &stored)
	var policies struct{ Items netpolicy.Set }
	n.cluster.Do(http.MethodGet, "/apis/networking.k8s.io/v1/networkpolicies", nil, &policies)
	for _, manifest := range stored.Items {
		pod := n.admit(manifest)
		n.enforce(pod, policies.Items)
		pod.start()
	}
	for _, pod := range n.pods {
		if pod.Metadata.Namespace == namespace {
			n.enforce(pod, policies.Items)
			pod.report()
		}
	}
}

// Pod returns the newest pod whose name starts with prefix, or nil.
func (n *Node) Pod(namespace, prefix string) (newest *Pod) {
	for _, pod := range n.pods {
		if pod.Metadata.Namespace == namespace && strings.HasPrefix(pod.Metadata.Name, prefix) {
			newest = pod
		}
	}
	return newest
}

func (n *Node) admit(m manifest) *Pod {
	n.t.Helper()
	if len(m.Spec.Containers) != 1 || len(m.Spec.InitContainers) > 0 {
		n.t.Fatalf("%s does not have exactly one container", m.Metadata.Name)
	}
	// The group id is how the rules tell one pod's packets from another's.
	pod := &Pod{manifest: m, node: n, Root: n.t.TempDir(), group: 50000 + len(n.pods), ended: make(chan struct{})}
	pod.logFile = n.t.TempDir() + "/log"
	n.pods = append(n.pods, pod)
	n.logs.Store(m.Metadata.Namespace+"/"+m.Metadata.Name, pod)
	n.cluster.Do(http.MethodPost, pod.path()+"/binding", realkube.Object{
		"metadata": realkube.Object{"name": m.Metadata.Name}, "target": realkube.Object{"name": nodeName},
	}, nil)
	return pod
}

func (n *Node) enforce(pod *Pod, policies netpolicy.Set) {
	n.t.Helper()
	rules := policies.Nftables(netpolicy.Endpoint{Namespace: pod.Metadata.Namespace, Labels: pod.Metadata.Labels}, pod.group, n.config.Neighbours)
	if rules == pod.rules {
		return
	}
	command := exec.Command(n.nft, "-f", "-")
	command.Stdin = strings.NewReader(rules)
	if output, err := command.CombinedOutput(); err != nil {
		n.must(fmt.Errorf("nft: %w\n%s\n%s", err, output, rules))
	}
	pod.rules = rules
}

func (n *Node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
