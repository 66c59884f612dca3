# The cluster's one ResizePause. RBAC cannot grant one namespace's entry in it, so every user may try to write it, and
# the admission policy lets them pause and resume only where they may resize.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-pause
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [policy.resize-agent]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [resizepauses]
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.spec.?namespaces.orValue({})"
    - name: after
      expression: object.spec.?namespaces.orValue({})
    - name: written
      expression: variables.after.filter(k, !(k in variables.before) || variables.before[k] != variables.after[k])
    - name: changed
      expression: variables.written + variables.before.filter(k, !(k in variables.after))
    - name: mayResizeAll
      expression: authorizer.group('').resource('pods').subresource('resize').check('patch').allowed()
  validations:
    # An agent may resize everywhere, and one node must not stop or restart the others.
    - expression: >-
        !(request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent' ||
        request.userInfo.username.startsWith('resize-agent:') ||
        'resize-agent' in request.userInfo.?groups.orValue([]))
      reason: Forbidden
      message: an agent may neither pause nor resume
    - expression: >-
        variables.mayResizeAll || (size(variables.changed) == 1 && variables.changed[0] != '*' &&
        authorizer.group('').resource('pods').subresource('resize')
        .namespace(variables.changed[0]).check('patch').allowed())
      reason: Forbidden
      message: to pause or resume takes the right to patch pods/resize, in that namespace or with -A in all
    - expression: >-
        variables.mayResizeAll || (oldObject == null ?
        !has(object.metadata.labels) && !has(object.metadata.annotations) &&
        !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences) :
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]))
      reason: Forbidden
      message: to change the metadata of the ResizePause takes the right to patch pods/resize in all namespaces
    - expression: variables.written.all(k, variables.after[k].by == request.userInfo.username)
      reason: Forbidden
      message: the field by of a pause must be the name of the user who writes it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-pause
spec:
  policyName: resize-agent-pause
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resize-agent-pause
rules:
  - apiGroups: [policy.resize-agent]
    resources: [resizepauses]
    resourceNames: [cluster]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resize-agent-pause
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resize-agent-pause
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
