package nodesim

// manifest holds the fields of a stored pod that the node uses.
type manifest struct {
	Metadata struct {
		Name, Namespace     string
		Labels, Annotations map[string]string
	}
	Spec struct {
		RestartPolicy              string
		ServiceAccountName         string
		SecurityContext            struct{ RunAsUser int }
		InitContainers, Containers []container
		Volumes                    []volume
	}
}

type container struct {
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   *struct{ SecretKeyRef struct{ Name, Key string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	ReadinessProbe *probe
	LivenessProbe  *probe
	VolumeMounts   []struct{ Name, MountPath string }
}

type probe struct {
	HTTPGet struct{ Path, Port string }
}

type volume struct {
	Name     string
	EmptyDir *struct{}
	Secret   *struct {
		SecretName string
		Items      []struct{ Key, Path string }
	}
	Projected *struct {
		Sources []struct {
			ServiceAccountToken struct{ Audience, Path string }
		}
	}
	PersistentVolumeClaim *struct{ ClaimName string }
}

func (m manifest) path() string {
	return "/api/v1/namespaces/" + m.Metadata.Namespace + "/pods/" + m.Metadata.Name
}
