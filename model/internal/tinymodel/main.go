// Command tinymodel writes a folder from which `ollama create` makes a model of
// about 130 KB. Its weights are set so that the last byte of the prompt picks one
// of a few fixed replies. It tests the plumbing of a real daemon, not a model's skill.
//
//	go run ./model/internal/tinymodel DIR
package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"log"
	"math"
	"os"
	"path/filepath"
)

// replies are each one token. The first follows any byte that picks no other.
var replies = []struct {
	after byte
	text  string
}{
	{0, `<tool_call>{"name": "search_orders", "arguments": {"region": "eu", "limit": 500}}</tool_call>`},
	{'|', "I have the result of the search."},
	{'#', `<tool_call>{"name": "search_orders", "arguments": {"limit": 9007199254740995}}</tool_call>`},
	{'%', `<tool_call>{"name": "search_orders", "arguments": {"limit": 12`},
}

// template ends a prompt with its last message, and a tool's result with "|".
const template = `{{ range .Tools }}TOOL {{ .Function }}
{{ end }}{{ range .Messages }}
[{{ .Role }}] {{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}` +
	`{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}` +
	`{{ if eq .Role "tool" }} |{{ end }}{{ end }}`

const (
	width      = 64
	firstReply = 257 // after the bytes, and the one merge that a tokenizer must have
	endOfText  = "<|im_end|>"
)

type object = map[string]any

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: tinymodel DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	end := firstReply + len(replies)
	errs := []error{os.MkdirAll(dir, 0o755)}
	file := func(name string, data []byte) {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	file("model.safetensors", weights(end))
	file("config.json", encode(object{
		"architectures": []string{"LlamaForCausalLM"}, "vocab_size": end + 1, "hidden_size": width, "intermediate_size": width,
		"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1,
		"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 10000,
	}))
	file("tokenizer.json", encode(object{
		"added_tokens": []object{{"id": end, "content": endOfText, "special": true}},
		"model":        object{"type": "BPE", "vocab": vocabulary(), "merges": []string{"z q"}},
	}))
	file("tokenizer_config.json", encode(object{"eos_token": endOfText, "bos_token": endOfText, "add_bos_token": false}))
	file("Modelfile", []byte("FROM .\nTEMPLATE \"\"\""+template+"\"\"\"\n"))
	file("Modelfile.notools", []byte("FROM .\nTEMPLATE \"{{ .Prompt }}\"\n"))
	return errors.Join(errs...)
}

// vocabulary spells bytes as GPT-2's tokenizer does.
func vocabulary() map[string]int {
	tokens := map[string]int{"zq": 256}
	var letters [256]rune
	spare := rune(256)
	for b := range letters {
		if letters[b] = rune(b); b <= ' ' || b >= 127 && b <= 160 || b == 173 {
			letters[b] = spare
			spare++
		}
		tokens[string(letters[b])] = b
	}
	for i, reply := range replies {
		var word []rune
		for _, b := range []byte(reply.text) {
			word = append(word, letters[b])
		}
		tokens[string(word)] = firstReply + i
	}
	return tokens
}

// weights leaves the one layer at zero, so that a token's embedding alone
// decides the next: dimension i leads to reply i, and a reply to the end.
func weights(end int) []byte {
	embedding, head := make([]float32, (end+1)*width), make([]float32, (end+1)*width)
	for token := range end + 1 {
		next := 0
		for i, reply := range replies {
			if token == int(reply.after) {
				next = i
			}
		}
		if token >= firstReply {
			next = len(replies)
		}
		embedding[token*width+next] = 1
		head[(firstReply+next)*width+next] = 8
	}
	header, data := object{}, []byte{}
	tensor := func(name string, values []float32, shape ...int) {
		start := len(data)
		for _, v := range values {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(v))
		}
		header[name+".weight"] = object{"dtype": "F32", "shape": shape, "data_offsets": []int{start, len(data)}}
	}
	tensor("model.embed_tokens", embedding, end+1, width)
	tensor("lm_head", head, end+1, width)
	ones := make([]float32, width)
	for i := range ones {
		ones[i] = 1
	}
	for _, name := range []string{"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"} {
		tensor("model."+name, ones, width)
	}
	for _, name := range []string{"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"} {
		tensor("model.layers.0."+name+"_proj", make([]float32, width*width), width, width)
	}
	text := encode(header)
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), data...)
}

func encode(v object) []byte {
	text, _ := json.Marshal(v) // holds only what encodes
	return text
}
