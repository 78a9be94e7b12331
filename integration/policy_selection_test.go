package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/policy"
	"github.com/agentrun/agentrun/tests/rig"
)

// policyHidingA leaves "B" of what policyWitness prints.
const policyHidingA = "process: {deny_env: A}\n"

// policyWitness returns a bundle whose output shows which rules it ran under.
func policyWitness(t *testing.T, annotation string) *rig.Bundle {
	t.Helper()
	b := rig.ShellBundle(t, "echo $A$B")
	b.Spec.Process.Env = append(b.Spec.Process.Env, "A=A", "B=B")
	if annotation != "" {
		b.Spec.Annotations[policy.Annotation] = annotation
	}
	return b
}

func TestPolicyIsPinnedByNamePathOrSymlink(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	file := rt.WritePolicy("team", policyV1+policyHidingA)
	linked := *rt
	linked.Binary = filepath.Join(rig.TempDir(t), "agentrun-team")
	rig.Must(t, os.Symlink(rt.Binary, linked.Binary))

	rt.Run(policyWitness(t, "")).Prints("AB")
	for _, pinned := range []*rig.Runtime{rt.With("--policy", "team"), rt.With("--policy", file), &linked} {
		pinned.Run(policyWitness(t, "")).Prints("B")
		pinned.Run(policyWitness(t, "team")).Prints("B")
		pinned.Run(policyWitness(t, "default")).Fails(`policy "team" refuses the annotation`)
	}
}

// Covers: selectable
func TestPolicyAnnotationChoosesOnlyASelectableName(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	file := rt.WritePolicy("offered", policyV1+policyHidingA+"selectable: true")
	rt.WritePolicy("heir", policyV1+"extends: offered")
	rt.Run(policyWitness(t, "offered")).Prints("B")
	rt.Run(policyWitness(t, "heir")).Fails("selectable: true")
	rt.Run(policyWitness(t, "compat")).Fails("must be pinned")
	rt.Run(policyWitness(t, file)).Fails("takes a name")

	fromImage := policyWitness(t, "")
	fromImage.Spec.Process.Env = append(fromImage.Spec.Process.Env, policy.Annotation+"=offered", "AGENTRUN_POLICY=offered")
	rt.Run(fromImage).Prints("AB")
}

// Covers: extends
func TestPolicyExtendsAddsToTheFoldersDefault(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	rt.WritePolicy("default", policyV1+policyHidingA+"extends: default")
	rt.Run(policyWitness(t, "")).Prints("B")
	rt.WithPolicy(policyV1 + "process: {deny_env: B}").Run(policyWitness(t, "")).Prints("")
	rt.WithPolicy(policyV1 + "process: {deny_env: {replace: B}}").Run(policyWitness(t, "")).Prints("A")
}

// Covers: hardening
func TestPolicyHardeningOffIsPlainRunc(t *testing.T) {
	t.Parallel()
	startPolicyPair(t, "hardening: off", withWorkspace(t, nil)).lifts("chroot / true", "grep 'Seccomp:.0' /proc/self/status")
}

// Covers: kubernetes_namespaces
func TestPolicyServesOnlyItsKubernetesNamespaces(t *testing.T) {
	t.Parallel()
	inPod := func(namespace string) *rig.Bundle {
		b := policyWitness(t, "")
		b.Spec.Annotations["io.kubernetes.cri.container-type"] = "container"
		b.Spec.Annotations["io.kubernetes.cri.sandbox-namespace"] = namespace
		return b
	}
	rt := rig.NewRuntime(t).WithPolicy(policyV1 + policyHidingA + "kubernetes_namespaces: [team-a]")
	rt.Run(inPod("team-a")).Prints("B")
	rt.Run(inPod("team-b")).Fails(`refuses a pod in the namespace "team-b"`)
}

// Covers: version
func TestPolicyThatDoesNotLoadStartsNothing(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	out := rig.TempDir(t)
	bundle := func() *rig.Bundle { return rig.NewBundle(t, "mkdir", "/out/ran").Bind(out, "/out") }
	rt.WithPolicy("version: 2").Run(bundle()).Fails(":1:10: version: 2 is newer")
	rt.WithPolicy(policyV1+"filesytem: {}\nprocess: {capabilities: KIL}").Run(bundle()).Fails(":2:1: unknown field", ":3:25:")
	rt.With("--policy", "absent").Run(bundle()).Fails(`no policy named "absent"`)
	rt.WithPolicy(policyV1).Run(bundle()).OK() // mkdir would fail had one of those run
	rt.WritePolicy("default", "nonsense")
	rt.Run(bundle()).Fails("default.yaml:1:1")
}

func TestPolicyThatOthersCouldEditIsRefused(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	shared := rt.WritePolicy("shared", policyV1)
	rig.Must(t, os.Chmod(shared, 0o666))
	rt.With("--policy", "shared").Run(policyWitness(t, "")).Fails("anyone can write it")

	workspace := rig.Tree(t, map[string]string{"team.yaml": policyV1 + policyHidingA})
	file := filepath.Join(workspace, "team.yaml")
	redirect := filepath.Join(workspace, "link.yaml")
	rig.Must(t, os.Symlink(rt.WritePolicy("safe", policyV1), redirect))
	rt.WritePolicy("heir", policyV1+"extends: "+file)
	for _, pinned := range []string{file, redirect, "heir"} {
		rt.With("--policy", pinned).Run(policyWitness(t, "").Bind(workspace, "/workspace")).Fails("policy install")
	}
	inImage := policyWitness(t, "")
	rt.With("--policy", rig.WriteFile(t, filepath.Join(inImage.Rootfs, "p.yaml"), policyV1)).Run(inImage).Fails("policy install")

	rt.With("--policy", file).Run(policyWitness(t, "").Bind(workspace, "/workspace", "ro")).Prints("B")
	rt.Do("policy", "install", file).OK()
	rt.With("--policy", "team").Run(policyWitness(t, "").Bind(workspace, "/workspace")).Prints("B")
}

func TestPolicyIsReadOnce(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	rt.WritePolicy("default", policyV1+policyHidingA)
	c := rt.Start(rig.NewBundle(t))
	rt.WritePolicy("default", policyV1)
	rt.Do("exec", "--env", "A=A", "--env", "B=B", c.ID, "sh", "-c", "echo $A$B").Prints("B")
}

func TestPolicyStrictConfinesWritesAndHidesEnvFiles(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "extends: strict", withWorkspace(t, map[string]string{".env": "SECRET", "app/.env.local": "SECRET"}))
	pair.permits("touch /workspace/new /tmp/new", "grep 'CapBnd:.0*$' /proc/self/status")
	pair.denies("touch /new", "grep -r SECRET /workspace", "chown 1 /workspace")
}

func TestPolicyFileMeansTheSameDirectlyAndUnderDocker(t *testing.T) {
	t.Parallel()
	const (
		text = policyV1 + policyHidingA + `filesystem:
  read_write: [/workspace]
  read_only: [/workspace/vendor]
  masked: ["/workspace/**/*.pem"]
  tmpfs: [/tmp]`
		script = `cd /workspace; echo "$A$(cat a/key.pem)"; for dir in /workspace /workspace/vendor /tmp /bin; do touch $dir/new && echo $dir; done; true`
		ruled  = "/workspace\n/tmp"
		free   = "ASECRET\n/workspace\n/workspace/vendor\n/tmp\n/bin"
	)
	workspace := rig.Tree(t, map[string]string{"a/key.pem": "SECRET", "vendor/lib": ""})
	direct := func(rt *rig.Runtime) rig.Result {
		b := rig.ShellBundle(t, script).Bind(workspace, "/workspace")
		b.Spec.Process.Env = append(b.Spec.Process.Env, "A=A")
		return rt.Run(b)
	}
	rt, docker := rig.NewRuntime(t), rig.NewDocker(t)
	direct(rt).Prints(free)
	direct(rt.WithPolicy(text)).Prints(ruled)
	args := []string{"-e", "A=A", "-v", workspace + ":/workspace", "-w", "/workspace", rig.Busybox, "sh", "-c", script}
	docker.Run(args...).Prints(free)
	docker.WithPolicy(text).Run(args...).Prints(ruled)
	docker.WithPolicy(policyV1+"filesytem: {}").Run(args...).Exits(125).Says(":2:1: unknown field", `did you mean`)
}
