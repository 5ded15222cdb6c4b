package sqlstore_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

const jobVariable = "BRIDLE_TEST_STORE_JOB"

// A job is what a child process does, in each of its racers.
type job struct {
	DSN    string
	Racers int
	// One of these: pay an amount (by spending Approval, if that is set), approve a
	// request, or run the conversation in a file.
	Pay          int
	Approval     string
	Approve      string
	Conversation string
}

// TestChild is the body of the processes that the other tests start. It prints
// "ready", waits for a line, does its job, prints what it paid, and waits again.
func TestChild(t *testing.T) {
	text := os.Getenv(jobVariable)
	if text == "" {
		t.Skip("this runs only in a child process")
	}
	var j job
	must(0, json.Unmarshal([]byte(text), &j))(t)
	b, parent := newBank(t, authz.Options{Store: open(t, j.DSN)}), bufio.NewScanner(os.Stdin)
	fmt.Println("ready")
	parent.Scan()
	errs := make([]error, j.Racers)
	var racers sync.WaitGroup
	for i := range errs {
		racers.Go(func() { errs[i] = j.do(t.Context(), b) })
	}
	racers.Wait()
	must(0, errors.Join(errs...))(t)
	fmt.Println(b.paid.Load())
	parent.Scan()
}

func (j job) do(ctx context.Context, b *bank) error {
	switch {
	case j.Pay != 0:
		call := payCall(j.Pay)
		call.Approval = j.Approval
		if err := b.set.Call(ctx, ann, call).Err; errors.Is(err, authz.Unavailable) {
			return err
		}
		return nil
	case j.Approve != "":
		_, err := b.Approve(ctx, dana, j.Approve)
		return err
	}
	payer, err := agent.New(agent.Config[authz.Principal]{Tools: b.set, Model: testmodel.Func(func(_ context.Context, r *model.Request) (model.Message, error) {
		if len(r.Messages) > 2 {
			return testmodel.Say("Done."), nil
		}
		return testmodel.Call("pay", payCall(500).Args), nil
	})})
	if err != nil {
		return err
	}
	conv := agent.Ask("Pay 500.")
	if saved, err := os.ReadFile(j.Conversation); err == nil {
		if err = json.Unmarshal(saved, conv); err == nil {
			_, err = payer.Run(ctx, ann, conv)
		}
		return err
	}
	if _, err := payer.Run(ctx, ann, conv); !errors.Is(err, authz.ApprovalPending) {
		return errors.Join(errors.New("the run did not pause"), err)
	}
	saved, err := json.Marshal(conv)
	return errors.Join(err, os.WriteFile(j.Conversation, saved, 0o600))
}

// race has processes do a job at the same moment, kills them, and returns what they paid in all.
func race(t *testing.T, processes int, j job) (paid int) {
	t.Helper()
	starts, outputs := make([]io.Writer, processes), make([]*bufio.Reader, processes)
	for i := range processes {
		child := exec.Command(must(os.Executable())(t), "-test.run=^TestChild$")
		child.Env, child.Stderr = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(j))(t))), os.Stderr
		starts[i], outputs[i] = must(child.StdinPipe())(t), bufio.NewReader(must(child.StdoutPipe())(t))
		must(0, child.Start())(t)
		defer func() {
			_ = child.Process.Kill()
			_ = child.Wait() // which only says that it was killed
		}()
	}
	read := func(output *bufio.Reader, format string, into ...any) {
		line, _ := output.ReadString('\n')
		if _, err := fmt.Sscanf(strings.TrimSpace(line), format, into...); err != nil {
			rest, _ := io.ReadAll(output)
			t.Fatalf("a child said:\n%s%s", line, rest)
		}
	}
	for _, output := range outputs {
		read(output, "ready")
	}
	must(fmt.Fprintln(io.MultiWriter(starts...)))(t)
	for _, output := range outputs {
		var n int
		read(output, "%d", &n)
		paid += n
	}
	return paid
}

func TestAcrossProcesses(t *testing.T) {
	onBoth(t, func(t *testing.T, newDSN func(testing.TB) string) {
		for _, named := range []bool{false, true} {
			t.Run(fmt.Sprint("fifty racers spend one approval, named ", named), func(t *testing.T) {
				dsn, call := newDSN(t), payCall(101)
				b := newBank(t, authz.Options{Store: open(t, dsn)})
				id := b.expect(t, authz.ApprovalPending, ann, call).RequestID
				if must(b.Approve(t.Context(), dana, id))(t); named {
					call.Approval = id
				}
				if paid := race(t, 5, job{DSN: dsn, Racers: 10, Pay: 101, Approval: call.Approval}); paid != 101 {
					t.Errorf("%d was paid, want 101", paid)
				}
			})
		}

		// These processes also create the tables together.
		t.Run("racers fill a budget and never pass it", func(t *testing.T) {
			if paid := race(t, 5, job{DSN: newDSN(t), Racers: 20, Pay: 30}); paid != 990 {
				t.Errorf("%d was paid, want 990 of 1000", paid)
			}
		})

		for _, resume := range []struct{ processes, racers int }{{1, 1}, {5, 10}} {
			t.Run(fmt.Sprint("a run is paused, killed, approved and resumed by ", resume.processes*resume.racers), func(t *testing.T) {
				dsn, saved := newDSN(t), filepath.Join(t.TempDir(), "conversation.json")
				before := race(t, 1, job{DSN: dsn, Racers: 1, Conversation: saved})
				b := newBank(t, authz.Options{Store: open(t, dsn)})
				pending := must(b.Requests(t.Context(), dana))(t)
				if before != 0 || len(pending) != 1 {
					t.Fatalf("at the pause %d was paid and %d requests were pending", before, len(pending))
				}
				race(t, 1, job{DSN: dsn, Racers: 1, Approve: pending[0].ID})
				paid := race(t, resume.processes, job{DSN: dsn, Racers: resume.racers, Conversation: saved})
				if pending = must(b.Requests(t.Context(), dana))(t); paid != 500 || len(pending) != 0 {
					t.Errorf("%d was paid, want 500, and %d new requests were opened", paid, len(pending))
				}
			})
		}
	})
}
