VERSION ?= $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/osb-proxy/Chart.yaml)
BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
DIST ?= dist
FUZZTIME ?= 1m
IMAGE = $(DIST)/osb-proxy_$(VERSION)_image.tar
ARCHITECTURES = $(patsubst linux_%,%,$(filter linux_%,$(PLATFORMS)))

# Build tools have a module of their own, so that the product does not depend on them.
TOOL = go tool -modfile=tools/go.mod

.PHONY: build demo quick test lint fuzz bench soak image dist clean FORCE

build: ## Build bin/osb-proxy.
	$(BUILD) -o bin/osb-proxy ./cmd/osb-proxy

demo: build ## Show the proxy at work against a simulated broker.
	@go run ./test/demo bin/osb-proxy

quick: ## Run the unit tests, which need no outside program.
	go test -skip '^TestPostgres|^TestPgBouncer' ./internal/... ./cmd/...

test: ## Run every test, and name those that were skipped. TESTFLAGS=-race adds the race detector.
	$(TOOL) gotestsum --format-hide-empty-pkg -- -timeout 45m $(TESTFLAGS) ./...

lint: ## Run go vet and golangci-lint.
	go vet ./...
	golangci-lint run ./...
	cd tools && golangci-lint run ./...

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

bin/%/osb-proxy: FORCE
	GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) $(BUILD) -o $@ ./cmd/osb-proxy

image: $(ARCHITECTURES:%=bin/linux_%/osb-proxy) ## Build the OCI image for the Linux PLATFORMS. Needs only Go.
	mkdir -p '$(DIST)'
	go build -C tools -o ../bin/image ./image
	bin/image $(VERSION) '$(IMAGE)' $(foreach a,$(ARCHITECTURES),$a=bin/linux_$a/osb-proxy)

dist: $(PLATFORMS:%=bin/%/osb-proxy) $(if $(ARCHITECTURES),image) ## Build the archives, image, chart and checksums. Needs helm.
	mkdir -p '$(DIST)'
	cd '$(DIST)' && rm -f osb-proxy_*.tar.gz osb-proxy-*.tgz checksums.txt
	set -e; for platform in $(PLATFORMS); do \
		name=osb-proxy_$(VERSION)_$$platform; \
		mkdir -p '$(DIST)'/$$name; \
		cp -R bin/$$platform/osb-proxy README.md CHANGELOG.md docs examples '$(DIST)'/$$name; \
		tar -C '$(DIST)' -czf '$(DIST)'/$$name.tar.gz $$name; \
		rm -r '$(DIST)'/$$name; \
	done
	helm package charts/osb-proxy --version $(VERSION) --app-version $(VERSION) --destination '$(DIST)'
	cd '$(DIST)' && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) osb-proxy_$(VERSION)_* *.tgz > checksums.txt

clean: ## Remove what build and dist made.
	rm -rf bin dist
