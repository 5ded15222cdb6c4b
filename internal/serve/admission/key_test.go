package admission_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/serve/admission"
)

func TestAStoredKeyOfVersionOneOpens(t *testing.T) {
	text, err := os.ReadFile("../../../testdata/formats/admission-key-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	store := authz.NewMemoryStore()
	err = store.Update(t.Context(), nil, func(authz.StoreReader, time.Time) (entries []authz.StoreEntry, err error) {
		err = json.Unmarshal(text, &entries)
		return entries, err
	})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := admission.StoredKey(t.Context(), store); string(got) != "Q7ZK2MXW4HDT6RBN3YCF5JVLPA" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
