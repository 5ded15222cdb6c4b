# test needs only Go. race also needs a C compiler, and lint needs golangci-lint.
.PHONY: test race lint demo bench

test:
	go test ./...

race:
	go test -race -shuffle=on ./...

lint:
	go vet ./...
	golangci-lint run ./...

demo:
	go run ./examples/desk

bench:
	@go run -C internal/bench .
