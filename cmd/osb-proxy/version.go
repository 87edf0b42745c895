package main

import "runtime/debug"

// release is the version that this source leads up to. The chart's appVersion is the same.
const release = "0.1.0"

// version is set at link time by make. Any other build gets the release and its commit.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	build := "dev"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			switch {
			case setting.Key == "vcs.revision":
				build = setting.Value[:min(7, len(setting.Value))]
			case setting.Key == "vcs.modified" && setting.Value == "true":
				build += ".modified"
			}
		}
	}
	return release + "+" + build
}
