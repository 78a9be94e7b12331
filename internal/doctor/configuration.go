package doctor

import (
	"os/exec"
	"strings"

	"github.com/agentrun/agentrun/internal/setup"
)

func (h Host) policies() []Finding {
	names, err := h.Policies.Names()
	if err != nil {
		return []Finding{{Name: "policies", Status: StatusFail, Detail: err.Error(), Remedy: "make the policy folder readable"}}
	}
	var valid []string
	var findings []Finding
	for _, name := range names {
		_, err := h.Policies.Load(name)
		if err == nil {
			valid = append(valid, name)
			continue
		}
		first, _, _ := strings.Cut(err.Error(), "\n")
		finding := gap("policy "+name, first, "mend it; `agentrun policy check` lists every problem")
		if name == "default" {
			finding.Status = StatusFail
		}
		findings = append(findings, finding)
	}
	return append(findings, ok("policies", strings.Join(valid, ", ")))
}

func (h Host) engines() []Finding {
	var findings []Finding
	for _, engine := range setup.Engines(h.Rootless) {
		if _, err := exec.LookPath(engine.Program); err != nil || h.Rootless && !engine.Rootless {
			continue
		}
		findings = append(findings, h.engine(engine))
		if engine.Name != "podman" {
			continue
		}
		if version, err := versionOf(engine.Program); err == nil && version.before(4, 6) {
			findings = append(findings, gap("podman images", "Podman "+version.String()+" lets an image set annotations, and so choose a selectable policy",
				"use a pinned runtime such as agentrun-default, or install Podman 4.6 or later"))
		}
	}
	return findings
}

func (h Host) engine(engine setup.Engine) Finding {
	remedy := "run `agentrun setup " + engine.Name + " --write`"
	var plan *setup.Plan
	installation, err := setup.NewInstallation(h.Policies, h.Flags)
	if err == nil {
		plan, err = engine.Plan(installation)
	}
	switch {
	case err != nil:
		return gap(engine.Name, err.Error(), "mend that, then "+remedy)
	case !plan.Done():
		return gap(engine.Name, engine.ConfigPath+" lacks an up-to-date runtime for some policy", remedy)
	}
	return ok(engine.Name, engine.ConfigPath+" has a runtime for each policy")
}
