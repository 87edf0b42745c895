package osb

import (
	"fmt"
	"strings"
	"testing"
)

func repeated(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func BenchmarkParseRequest(b *testing.B) {
	for _, c := range [][2]string{
		{"small", `"enabled"`},
		{"list", "[" + repeated(750, `{"endIPAddress":"192.0.2.150","name":"rule-%04d","startIPAddress":"192.0.2.100"}`) + "]"},
		{"map", "{" + repeated(1660, `"label-%05d":"cost centre 0007919"`) + "}"},
		{"text", `"` + strings.Repeat(strings.Repeat("x", 64)+`\n`, 900) + `"`},
	} {
		body := []byte(`{"service_id":"s","parameters":{"location":"eastus","value":` + c[1] + `},"context":{"platform":"kubernetes"}}`)
		b.Run(c[0], func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if _, err := ParseRequest(body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
