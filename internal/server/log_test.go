package server

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"osb-proxy/test/rig"
)

func TestALoneLineIsWrittenAtOnceAndABurstLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out rig.Log
		log := NewLog(&out)
		if log.Info("lone"); len(out.Lines("lone")) != 1 {
			t.Error("the line was held back")
		}
		for i := range 5000 {
			log.Info("burst", zap.Int("n", i))
		}
		time.Sleep(2 * burstWindow)
		lines := out.Lines("burst")
		for i := range 5000 {
			if len(lines) <= i || lines[i]["n"] != float64(i) {
				t.Fatalf("line %d of %d is missing or out of order", i, len(lines))
			}
		}
	})
}
