package deploy

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"osb-proxy/test/rig"
)

type podSpec struct {
	ServiceAccountName string
	Containers         []struct {
		Args         []string
		Env          []struct{ Name, Value string }
		VolumeMounts []struct{ Name, MountPath string }
	}
	Volumes []struct {
		Name      string
		ConfigMap *struct{ Name string }
		Secret    *struct{ SecretName string }
	}
}

// command does a kubelet's part: it writes a pod's volumes under root, and moves its paths there.
// more is further pairs of old and new text.
func (c *cluster) command(binary, root string, spec podSpec, more ...string) *exec.Cmd {
	container := spec.Containers[0]
	paths := map[string]string{}
	for _, mount := range container.VolumeMounts {
		paths[mount.Name] = filepath.Join(root, mount.MountPath)
		more = append(more, mount.MountPath, paths[mount.Name])
	}
	relocate := strings.NewReplacer(more...).Replace
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil {
			for name, text := range get[struct{ Data map[string]string }](c, "-n osb configmap "+volume.ConfigMap.Name).Data {
				rig.Write(c.t, paths[volume.Name], name, relocate(text))
			}
		} else if volume.Secret != nil {
			for name, data := range get[struct{ Data map[string][]byte }](c, "-n osb secret "+volume.Secret.SecretName).Data {
				rig.Write(c.t, paths[volume.Name], name, string(data))
			}
		}
	}
	cmd := exec.Command(binary)
	cmd.Dir = root
	for _, arg := range container.Args {
		cmd.Args = append(cmd.Args, relocate(arg))
	}
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+relocate(variable.Value))
	}
	return cmd
}

// pod is the release's pod, as a process on loopback.
type pod struct {
	*rig.Serving
	// env is what a command that is run in the pod gets.
	env     []string
	started time.Time
}

// startPod runs the pod of the release in namespace osb, with the rights of its service account.
func (c *cluster) startPod(binary, root string) *pod {
	c.t.Helper()
	spec := get[struct {
		Spec struct{ Template struct{ Spec podSpec } }
	}](c, "-n osb deployment osb-proxy").Spec.Template.Spec
	kubeconfig := c.kubeconfig(strings.TrimSpace(c.sh("kubectl create token -n osb " + spec.ServiceAccountName)))
	const anyPort = "=127.0.0.1:0"
	cmd := c.command(binary, root, spec, "--in-cluster", "--kubeconfig="+kubeconfig,
		"=:8080", anyPort, "=:8081", anyPort, "=:8443", anyPort, "=:9443", anyPort)
	env := append([]string{"KUBECONFIG=" + kubeconfig}, cmd.Env...)
	started := time.Now()
	return &pod{serve(c.t, cmd), env, started}
}

// address returns where one of the pod's listeners is, by its name in the log.
func (p *pod) address(listener string) string {
	return fmt.Sprint(p.Log.Lines("listening")[0][listener])
}

func (p *pod) metric(name string, labels ...string) float64 {
	return rig.Sum(rig.Platform{URL: p.StatusURL}.Do(http.MethodGet, "/metrics", "").Body, "osb_proxy_"+name, labels...)
}

// routeWebhooks does the network's part: it leads the API server's calls to the pod. They still use
// the chart's host name, paths and caBundle.
func (c *cluster) routeWebhooks(p *pod) {
	c.t.Helper()
	_, port, _ := strings.Cut(p.address("webhook_listen"), ":")
	c.sh(fmt.Sprintf(`kubectl patch -n osb service osb-proxy --field-manager=helm --type=merge \
			-p '{"spec":{"type":"ExternalName","externalName":"localhost","clusterIP":null}}'
		kubectl patch {validating,mutating}webhookconfiguration/osb-proxy.osb --field-manager=helm --type=json \
			-p '[{"op":"replace","path":"/webhooks/0/clientConfig/service/port","value":%s}]'`, port))
}
