package audit_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/bridle/bridle/authz/audit"
)

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "audit"))
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "audit.jsonl")

	key := must(audit.CreateKey(filepath.Join(dir, "audit.key")))
	log := must(audit.OpenFile(path, &audit.FileOptions{Key: key, Sync: true}))
	defer log.Close()
	// An engine that is given the log does this for each call.
	if err := log.Write(ctx, &audit.Record{Kind: audit.Decision, Time: time.Now(), Result: audit.Allowed}); err != nil {
		fmt.Println(err)
	}

	public := must(audit.ReadPublicKey(filepath.Join(dir, "audit.key.pub")))
	verified, err := audit.Verify(ctx, path, &audit.VerifyOptions{Key: public})
	fmt.Println(verified.Records, verified.Authentic, err)
	// Output: 1 true <nil>
}
