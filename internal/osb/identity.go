package osb

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
)

// OriginatingUser reads the originating identity header: the platform, and the user's name or else
// their id. Other claims, such as groups and extras, are left out because they may be sensitive.
func OriginatingUser(header string) (platform, user string) {
	platform, encoded, found := strings.Cut(header, " ")
	if !found {
		return "", ""
	}
	var claims struct {
		Username string `json:"username"`
		UserName string `json:"user_name"`
		UserID   string `json:"user_id"`
		UID      string `json:"uid"`
	}
	if decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, "= ")); err == nil {
		_ = json.Unmarshal(decoded, &claims) // Claims of another shape name no user.
	}
	return platform, cmp.Or(claims.Username, claims.UserName, claims.UserID, claims.UID)
}
