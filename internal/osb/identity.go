package osb

import (
	"encoding/base64"
	"net/http"
	"strings"
)

// Platform is a kind of caller, as it names itself. It is empty if it does not.
type Platform string

// The platforms that are treated in a way of their own.
const (
	Kubernetes   Platform = "kubernetes"
	CloudFoundry Platform = "cloudfoundry"
)

// PlatformOf tells the caller by its headers, which are all that a poll or a deletion has.
func PlatformOf(header http.Header) Platform {
	if platform, _, found := strings.Cut(FirstValue(header, HeaderOriginatingIdentity), " "); found {
		return Platform(platform)
	}
	if FirstValue(header, "X-Api-Info-Location") != "" {
		return CloudFoundry
	}
	return ""
}

// FirstValue is http.Header.Get for a name that is already in canonical form.
func FirstValue(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// OriginatingUser reads the user's name, or else their id, from the originating identity header.
// Other claims, such as groups and extras, are left out because they may be sensitive.
func OriginatingUser(header string) string {
	_, encoded, _ := strings.Cut(header, " ")
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, "= ")) // Anything else names no user.
	claims := whole(decoded)
	for _, name := range []string{"username", "user_name", "user_id", "uid"} {
		if user, _ := claims.Member(name).Text(); user != "" {
			return user
		}
	}
	return ""
}
