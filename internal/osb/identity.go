package osb

import (
	"encoding/base64"
	"strings"
)

// OriginatingUser reads the originating identity header: the platform, and the user's name or else
// their id. Other claims, such as groups and extras, are left out because they may be sensitive.
func OriginatingUser(header string) (platform, user string) {
	platform, encoded, found := strings.Cut(header, " ")
	if !found {
		return "", ""
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, "= "))
	document, _ := Document(decoded) // Anything else names no user.
	claims, _ := document.Children()
	for _, name := range []string{"username", "user_name", "user_id", "uid"} {
		if user, _ = find(claims, name).Text(); user != "" {
			break
		}
	}
	return platform, user
}
