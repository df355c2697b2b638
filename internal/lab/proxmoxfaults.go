package lab

import (
	"net/http"
	"time"

	"example.com/muster/internal/lab/pvesim"
)

// quorumOutage is how long the fault no-quorum lasts each time.
const quorumOutage = 3 * time.Second

// injectProxmoxFaults arms the cluster's part of the named faults.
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
