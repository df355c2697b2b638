package mastercontract_test

import (
	"context"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"example.com/muster/internal/lab/mastercontract"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

const password = `lab-secret "$%&<^ é`

func TestSimulated(t *testing.T) {
	for _, release := range saltsim.Releases() {
		for _, route := range []string{"api", "local"} {
			t.Run(release+"/"+route, func(t *testing.T) {
				config := saltsim.Config{
					Release:    release,
					Users:      []saltsim.User{{Name: "muster", Password: password, EAuth: "pam", ACL: saltsim.ShippedACL()}},
					Violations: new(sim.Violations),
				}
				var s simulated
				if route == "local" {
					s.master, s.local = mastercontract.SimulateLocal(t, config)
				} else {
					var err error
					if s.master, err = saltsim.New(config); err != nil {
						t.Fatal(err)
					}
				}
				mastercontract.Run(t, s)
				if seen := config.Violations.List(); len(seen) > 0 {
					t.Errorf("violations: %q", seen)
				}
			})
		}
	}
}

type simulated struct {
	master *saltsim.Master
	// local is zero for salt-api.
	local machine.LocalMaster
}

func (s simulated) Connect(t *testing.T) *saltmaster.Client {
	if s.local.PKIDir != "" {
		return mastercontract.ConnectLocal(t, s.local)
	}
	server := httptest.NewServer(s.master)
	t.Cleanup(server.Close)
	return mastercontract.Connect(t, mastercontract.Account(server.URL, "muster", "pam"), password)
}

func (s simulated) FailStates(_ *testing.T, id string) { s.master.FailStates(id, true) }

func (s simulated) Event(_ *testing.T, tag string) map[string]any {
	for _, event := range s.master.Events() {
		if event.Tag == tag {
			return event.Data
		}
	}
	return nil
}

func (s simulated) PublicKey(*testing.T) string { return s.master.PublicKey() }

func (s simulated) PutKey(_ *testing.T, bucket saltmaster.Bucket, id, text string) {
	s.master.PutKey(bucket, id, text)
}

func (s simulated) StartMinion(t *testing.T, id string) (string, func()) {
	minion := sim.Minion{ID: id, PublicKey: saltsim.NewPublicKey(), AuthVersion: 3}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for s.master.Authenticate(minion) != sim.Accepted && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		defer s.master.Subscribe(minion)()
		<-ctx.Done()
	})
	t.Cleanup(running.Wait)
	return minion.PublicKey, func() {
		cancel()
		running.Wait()
	}
}
