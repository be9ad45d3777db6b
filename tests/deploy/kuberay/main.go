// Decodes a RayCluster from standard input into KubeRay's own types, refusing any field that they lack.
package main

import (
	"io"
	"log"
	"os"

	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"sigs.k8s.io/json"
)

func main() {
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	unknown, err := json.UnmarshalStrict(text, &ray.RayCluster{})
	if err != nil || len(unknown) > 0 {
		log.Fatal(err, unknown)
	}
}
