package authz_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheSearchForAListsPhrasesHasALimit(t *testing.T) {
	fromUser := listFromUser(t)
	var phrases []string
	for i := range 1000 {
		phrases = append(phrases, fmt.Sprintf(`"guest %d"`, i))
	}
	list, message := "["+strings.Join(phrases, ", ")+"]", strings.Join(phrases, " ")
	if !fromUser(list, message) || fromUser(list, message+strings.Repeat(" ", 1<<20)) {
		t.Error("want the list to be found in a short message, and given up in a long one")
	}
}
