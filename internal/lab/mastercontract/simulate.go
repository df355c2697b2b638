package mastercontract

import (
	"net"
	"net/http/httptest"
	"testing"

	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/machine"
)

// SimulateLocal returns a simulated master with key files and stand-in commands.
func SimulateLocal(t *testing.T, config saltsim.Config) (*saltsim.Master, machine.LocalMaster) {
	t.Helper()
	settings := machine.LocalMaster{ConfigDir: t.TempDir(), PKIDir: t.TempDir(), CommandDir: t.TempDir()}
	config.ConfigDir = settings.ConfigDir
	config.PKIDir = settings.PKIDir
	master, err := saltsim.New(config)
	must(t, err)
	server := httptest.NewServer(master.Commands())
	t.Cleanup(server.Close)
	address := server.Listener.Addr().(*net.TCPAddr)
	must(t, saltsim.WriteCommands(settings.CommandDir, address.IP.String(), address.Port))
	return master, settings
}
