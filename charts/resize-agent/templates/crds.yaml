{{- /* Templates, because `helm upgrade` installs nothing from crds/. CRDs that someone else has installed are theirs. */}}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $present }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- /* Agents read the pause without a controller, and it must not outlive them. */}}
{{- $isPause := eq $crd.spec.names.kind "ResizePause" }}
{{- if and (or $isPause (include "resize-agent.controller" $ | fromYaml).enabled) (or (not $present) $isOurs) }}
{{- /* Deleting a CRD would delete every policy. */}}
{{- if not $isPause }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
