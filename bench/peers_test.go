//go:build bench

package bench

import (
	"fmt"
	"net"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/vim25/types"
	"golang.org/x/sync/errgroup"

	"example.com/muster/internal/lab"
	"example.com/muster/machine"
)

// BenchmarkClones compares Muster, salt-cloud and a bare govmomi loop, each on a new
// vCenter.
func BenchmarkClones(b *testing.B) {
	for _, fleet := range []struct {
		n     int
		least float64
	}{{1, 3}, {100, 5}} {
		b.Run(fmt.Sprint(fleet.n), func(b *testing.B) {
			s := newSite(b, lab.Options{})
			ours := s.cloneWithMuster(fleet.n)
			floor := s.cloneDirectly(fleet.n)
			report(b, fmt.Sprintf("%d clones: time over a bare govmomi loop's", fleet.n), ours.wall.Seconds()/floor.Seconds(),
				target{}, "%s against %.2f s", ours, floor.Seconds())
			if _, err := exec.LookPath("salt-cloud"); err != nil {
				b.Log("salt-cloud is not on PATH, so it is not measured")
				return
			}
			theirs := s.cloneWithSaltCloud(fleet.n)
			report(b, fmt.Sprintf("%d clones: times faster than salt-cloud", fleet.n), theirs.wall.Seconds()/ours.wall.Seconds(),
				target{least: fleet.least}, "%s against %s", ours, theirs)
		})
	}
}

func (s *site) cloneWithMuster(n int) cost {
	vCenter := newStockVCenter(s.b)
	s.write("cloud.providers.d/stock.conf", vCenter.provider())
	s.write("cloud.profiles.d/stock.conf", stockProfile)
	took := measure(s.b, s.command("-m", s.mapOf("plain", n), "-P", "-y"), nil)
	vCenter.checkCloned(s.b, n)
	return took
}

// cloneDirectly logs in and clones with power-on, as many at once as Muster's default
// clone limit.
func (s *site) cloneDirectly(n int) time.Duration {
	vCenter := newStockVCenter(s.b)
	defer vCenter.checkCloned(s.b, n)
	b := s.b
	ctx := s.b.Context()
	start := time.Now()
	client, err := govmomi.NewClient(ctx, vCenter.url, true)
	must(b, err)
	finder := find.NewFinder(client.Client)
	template, err := finder.VirtualMachine(ctx, "/DC0/vm/"+stockTemplate)
	must(b, err)
	folder, err := finder.Folder(ctx, "/DC0/vm")
	must(b, err)
	pool, err := finder.ResourcePool(ctx, "/DC0/host/"+stockCluster+"/Resources")
	must(b, err)
	var group errgroup.Group
	group.SetLimit(machine.DefaultPolicy().CloneLimit)
	for i := range n {
		group.Go(func() error {
			task, err := template.Clone(ctx, folder, nameOf(i), types.VirtualMachineCloneSpec{
				Location: types.VirtualMachineRelocateSpec{Pool: new(pool.Reference())}, PowerOn: true,
			})
			if err != nil {
				return err
			}
			return task.Wait(ctx)
		})
	}
	must(b, group.Wait())
	must(b, client.Logout(ctx))
	return time.Since(start)
}

// cloneWithSaltCloud keeps a master up, as each of salt-cloud's events would
// otherwise wait a second for one.
func (s *site) cloneWithSaltCloud(n int) cost {
	b := s.b
	dir := s.b.TempDir()
	vCenter := newStockVCenter(s.b)
	account, err := user.Current()
	must(b, err)
	requests := freePort(b)
	writeFile(b, filepath.Join(dir, "master"), fmt.Sprintf("{root_dir: %q, user: %q, interface: 127.0.0.1, publish_port: %d, ret_port: %d, worker_threads: 3}\n",
		dir, account.Username, freePort(b), requests))
	writeFile(b, filepath.Join(dir, "cloud"), fmt.Sprintf("{root_dir: %q, log_file: %q}\n", dir, filepath.Join(dir, "cloud.log")))
	writeFile(b, filepath.Join(dir, "cloud.profiles"), stockProfile)
	writeFile(b, filepath.Join(dir, "cloud.providers"), vCenter.provider())

	master := exec.Command("salt-master", "-c", dir)
	master.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	must(b, master.Start())
	defer func() {
		_ = syscall.Kill(-master.Process.Pid, syscall.SIGKILL)
		_ = master.Wait() // it was killed
	}()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(time.Second) {
		if connection, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", requests)); err == nil {
			must(b, connection.Close())
			break
		} else if time.Now().After(deadline) {
			b.Fatal("salt-master did not start: ", err)
		}
	}
	time.Sleep(10 * time.Second) // its workers are still loading modules

	took := measure(b, exec.Command("salt-cloud", "-c", dir, "-m", s.mapOf("plain", n), "-P", "-y", "--out", "json"), nil)
	vCenter.checkCloned(b, n)
	return took
}

func freePort(b *testing.B) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
