package daemon_test

import (
	"testing"

	"github.com/bridle/bridle/model/internal/daemon"
)

func TestAnAddressMeansWhatItDoesToOllama(t *testing.T) {
	for address, want := range map[string]string{
		`"localhost:1"`: "http://localhost:1",
		`'0.0.0.0'`:     "http://localhost:11434",
		"[::1]":         "http://[::1]:11434",
		"ollama.com":    "https://ollama.com",
	} {
		if got, err := daemon.Address(address); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v", address, got, err)
		}
	}
}
