package nodesim

import (
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
)

const programDir = "/usr/local/bin"

// installImage gives the pod the programs and nothing else. Root owns every file, so the
// pod cannot change them.
func (p *Pod) installImage() {
	n := p.node
	n.t.Helper()
	n.must(os.Chmod(p.Root, 0o755))
	n.must(os.Mkdir(filepath.Join(p.Root, "proc"), 0o755))
	n.must(os.MkdirAll(filepath.Join(p.Root, programDir), 0o755))
	p.Write("/etc/resolv.conf", []byte("nameserver "+dnsAddress+"\n"))
	programs, err := filepath.Glob(filepath.Join(n.config.Programs, "*"))
	n.must(err)
	for _, program := range programs {
		n.must(os.Link(program, filepath.Join(p.Root, programDir, filepath.Base(program))))
	}
	// A test's build may need the C library. For static programs ldd fails, and lists none.
	libraries, _ := exec.Command("ldd", programs...).Output()
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllSubmatch(libraries, -1) {
		p.copy(string(library[1]), string(library[1]))
	}
}

func (p *Pod) mountVolumes() {
	n := p.node
	n.t.Helper()
	for _, mount := range p.container().VolumeMounts {
		// The API server has refused any mount without a volume.
		source := p.Spec.Volumes[slices.IndexFunc(p.Spec.Volumes, func(v volume) bool { return v.Name == mount.Name })]
		dir := filepath.Join(p.Root, mount.MountPath)
		n.must(os.MkdirAll(dir, 0o755))
		switch {
		case source.EmptyDir != nil:
			n.must(os.Chmod(dir, 0o777))
		case source.Secret != nil:
			p.mountSecret(source, mount.MountPath)
		case source.Projected != nil:
			for _, projection := range source.Projected.Sources {
				token := projection.ServiceAccountToken
				p.Write(filepath.Join(mount.MountPath, token.Path), []byte(n.cluster.Token(p.Metadata.Namespace, p.Spec.ServiceAccountName, token.Audience)))
			}
		case source.PersistentVolumeClaim != nil:
			claim := n.config.Claims[source.PersistentVolumeClaim.ClaimName]
			n.must(fs.WalkDir(os.DirFS(claim), ".", func(name string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() {
					p.copy(filepath.Join(claim, name), filepath.Join(mount.MountPath, name))
				}
				return err
			}))
		default:
			n.t.Fatalf("the node does not know the kind of the volume %s", source.Name)
		}
	}
}

// mountSecret lays the files out as a kubelet does: as links into ..data.
func (p *Pod) mountSecret(source volume, dir string) {
	n := p.node
	n.t.Helper()
	files := p.secret(source.Secret.SecretName)
	if items := source.Secret.Items; len(items) > 0 {
		byKey := files
		files = map[string][]byte{}
		for _, item := range items {
			content, ok := byKey[item.Key]
			if !ok {
				n.t.Fatalf("the Secret %s has no key %s", source.Secret.SecretName, item.Key)
			}
			files[item.Path] = content
		}
	}
	for name, content := range files {
		p.Write(filepath.Join(dir, "..data", name), content)
	}
	entries, err := os.ReadDir(filepath.Join(p.Root, dir, "..data"))
	n.must(err)
	for _, entry := range entries {
		n.must(os.Symlink(filepath.Join("..data", entry.Name()), filepath.Join(p.Root, dir, entry.Name())))
	}
}

func (p *Pod) secret(name string) map[string][]byte {
	p.node.t.Helper()
	var secret struct{ Data map[string][]byte }
	p.node.cluster.Do(http.MethodGet, "/api/v1/namespaces/"+p.Metadata.Namespace+"/secrets/"+name, nil, &secret)
	return secret.Data
}

// Write puts a file where the pod can read it.
func (p *Pod) Write(path string, content []byte) {
	p.node.t.Helper()
	path = filepath.Join(p.Root, path)
	p.node.must(os.MkdirAll(filepath.Dir(path), 0o755))
	p.node.must(os.WriteFile(path, content, 0o755))
}

func (p *Pod) copy(from, to string) {
	p.node.t.Helper()
	content, err := os.ReadFile(from)
	p.node.must(err)
	p.Write(to, content)
}
