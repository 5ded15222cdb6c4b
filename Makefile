# test needs only Go. race also needs a C compiler, and lint needs golangci-lint.
.PHONY: test race lint demo

test:
	go test ./...

race:
	go test -race -shuffle=on ./...

lint:
	go vet ./...
	golangci-lint run ./...

demo:
	go run ./examples/desk
