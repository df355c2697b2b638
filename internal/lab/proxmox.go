package lab

import (
	"crypto/tls"
	"net/http"
	"time"

	"example.com/muster/internal/lab/pvesim"
)

func (l *Lab) startProxmox(certificate tls.Certificate) (err error) {
	l.Cluster, err = pvesim.New(pvesim.Config{
		Version:  l.options.ProxmoxVersion,
		Nodes:    []string{templateNode, "proxmox2"},
		Storages: []pvesim.Storage{{ID: "local"}, {ID: "local-lvm"}, {ID: "shared", Shared: true}},
		Pools:    []string{"minions"},
		Users: []pvesim.User{{
			Name: ProxmoxUser, Password: ProxmoxPassword,
			Tokens: []pvesim.Token{{Name: proxmoxTokenName, Secret: proxmoxTokenSecret}},
		}},
		SchemaFile:    l.options.SchemaFile,
		CloneDelay:    l.options.Delays.Clone,
		AgentTimeout:  3 * time.Second,
		StatsInterval: 10 * time.Second,
		Violations:    l.violations,
	})
	if err != nil {
		return err
	}
	l.onClose(l.Cluster.Close)
	l.injectProxmoxFaults()
	l.ProxmoxPort, err = l.serve(l.Cluster, &certificate)
	return err
}

// quorumOutage is how long the fault no-quorum lasts each time.
const quorumOutage = 3 * time.Second

// injectProxmoxFaults injects the selected faults that concern the Proxmox cluster.
func (l *Lab) injectProxmoxFaults() {
	byName := map[Fault][]pvesim.Fault{
		CloneLockTimeout: {{Kind: pvesim.StorageLockTimeout}},
		StartFails:       {{Kind: pvesim.StartFails, Task: "qmstart", Times: pvesim.Always}},
		HalfClone:        {{Kind: pvesim.HalfClone}},
		DiskStays:        {{Kind: pvesim.DiskStays, Task: "qmdestroy", Times: pvesim.Always}},
		NoQuorum: {
			{Kind: pvesim.NoQuorum, Lasts: quorumOutage, Method: http.MethodPost, PathSuffix: "/clone"},
			{Kind: pvesim.NoQuorum, Lasts: quorumOutage, Method: http.MethodPut, PathSuffix: "/config"},
		},
		LostReply: {
			{Kind: pvesim.DropReply, Method: http.MethodPost, PathSuffix: "/clone"},
			{Kind: pvesim.DropReply, Method: http.MethodPut, PathSuffix: "/config"},
			{Kind: pvesim.DropReply, Method: http.MethodPost, PathSuffix: "/config"},
			{Kind: pvesim.DropReply, Method: http.MethodPost, PathSuffix: "/status/start"},
			{Kind: pvesim.DropReply, Method: http.MethodPost, PathSuffix: "/status/stop"},
			{Kind: pvesim.DropReply, Method: http.MethodDelete},
		},
	}
	for _, name := range l.options.Faults {
		for _, fault := range byName[name] {
			l.Cluster.Inject(fault)
		}
	}
}
