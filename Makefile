VERSION ?= $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/osb-proxy/Chart.yaml)
BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
DIST ?= dist
FUZZTIME ?= 1m

.PHONY: build demo test lint fuzz bench soak dist clean

build: ## Build bin/osb-proxy.
	$(BUILD) -o bin/osb-proxy ./cmd/osb-proxy

demo: build ## Show the proxy at work against a simulated broker.
	@go run ./test/demo bin/osb-proxy

test: ## Run every test. TESTFLAGS=-race adds the race detector.
	go test -timeout 45m $(TESTFLAGS) ./...
	@for program in helm kubectl kube-apiserver etcd prometheus promtool initdb; do \
		PATH="$$PATH:$$(echo /usr/lib/postgresql/*/bin | tr ' ' :)" command -v $$program >/dev/null || \
			echo "Skipped the tests that need $$program, which is not installed."; \
	done

lint: ## Run go vet and golangci-lint.
	go vet ./...
	golangci-lint run ./...

fuzz: ## Run each fuzz target for FUZZTIME.
	@set -e; for package in $$(go list ./internal/...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo $$package $$target; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

bench: build ## Measure the proxy beside nginx and Caddy. See docs/performance.md.
	go run ./test/bench $(BENCHFLAGS) bin/osb-proxy

soak: build ## Run mixed traffic and faults for ten minutes, and watch for leaks.
	go run ./test/bench -only soak $(BENCHFLAGS) bin/osb-proxy

dist: ## Build the release archives, the chart and their checksums. Needs helm.
	mkdir -p '$(DIST)'
	cd '$(DIST)' && rm -f osb-proxy_*.tar.gz osb-proxy-*.tgz checksums.txt
	set -e; for platform in $(PLATFORMS); do \
		name=osb-proxy_$(VERSION)_$$platform; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o '$(DIST)'/$$name/osb-proxy ./cmd/osb-proxy; \
		cp -R README.md CHANGELOG.md docs examples '$(DIST)'/$$name; \
		tar -C '$(DIST)' -czf '$(DIST)'/$$name.tar.gz $$name; \
		rm -r '$(DIST)'/$$name; \
	done
	helm package charts/osb-proxy --version $(VERSION) --app-version $(VERSION) --destination '$(DIST)'
	cd '$(DIST)' && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz *.tgz > checksums.txt

clean: ## Remove what build and dist made.
	rm -rf bin dist
