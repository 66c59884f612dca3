# What the agent may do to a Pod: on its own node only, and only the parts that are its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-confinement
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status, pods/resize]
  matchConditions:
    # The group holds the service's rights, so a member under any other name is confined too: to no node.
    - name: the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent' ||
        request.userInfo.username.startsWith('resize-agent:') ||
        'resize-agent' in request.userInfo.?groups.orValue([])
  variables:
    - name: node
      expression: >-
        request.userInfo.username.startsWith('resize-agent:')
        ? request.userInfo.username.substring(size('resize-agent:'))
        : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: own
      expression: >-
        ['resize-agent/status', 'resize-agent/rescue', 'resize-agent/usage', 'resize-agent/template',
        'resize-agent/harm', 'resize-agent/runtime']
    - name: conditions
      expression: "['ResizePending', 'ResizeInProgress', 'ResizeCompleted', 'ResizeFailed']"
  validations:
    - expression: variables.node != '' && oldObject.spec.?nodeName.orValue('') == variables.node
      reason: Forbidden
      message: >-
        resize-agent may change only Pods on its own node, which comes from its Pod-bound token
        or from the user name resize-agent:<node>
    - expression: >-
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      reason: Forbidden
      message: resize-agent may not change labels, finalizers or owners
    - expression: >-
        variables.after.all(k, k in variables.own || k.startsWith('floor.resize-agent/') ||
        (k in variables.before && variables.before[k] == variables.after[k])) &&
        variables.before.all(k, k in variables.after || k in variables.own || k == 'resize-agent/request' ||
        k.startsWith('floor.resize-agent/'))
      reason: Forbidden
      message: resize-agent may change only its own annotations, and remove resize-agent/request
    - expression: >-
        object.status.?conditions.orValue([]).filter(c, !(c.type in variables.conditions)) ==
        oldObject.status.?conditions.orValue([]).filter(c, !(c.type in variables.conditions)) &&
        object.status.?phase == oldObject.status.?phase &&
        object.status.?podIPs == oldObject.status.?podIPs &&
        object.status.?containerStatuses == oldObject.status.?containerStatuses &&
        object.status.?initContainerStatuses == oldObject.status.?initContainerStatuses
      reason: Forbidden
      message: resize-agent may change only its own conditions in a Pod's status
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-confinement
spec:
  policyName: resize-agent-confinement
  validationActions: [Deny]
---
# What everyone else may do to the agent's annotations, so that nobody gains a right through it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-annotations
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # Every way to a Pod's annotations: those of a Binding are copied to its Pod.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status, pods/binding, bindings]
  matchConditions:
    - name: not-the-agent
      expression: >-
        !(request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent' ||
        request.userInfo.username.startsWith('resize-agent:') ||
        'resize-agent' in request.userInfo.?groups.orValue([]))
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: written
      expression: variables.after.filter(k, !(k in variables.before) || variables.before[k] != variables.after[k])
    - name: creating
      expression: request.operation == 'CREATE' && request.kind.kind == 'Pod'
    # A new Pod may carry the agent's annotations if they name a UID. Nobody can choose a UID, so they are known as copies.
    - name: copiedStatus
      expression: variables.creating && variables.after[?'resize-agent/status'].orValue('').contains('"uid"')
    - name: copiedRescue
      expression: variables.creating && variables.after[?'resize-agent/rescue'].orValue('').contains('"uid"')
    - name: copiedUsage
      expression: variables.creating && variables.after[?'resize-agent/usage'].orValue('').contains('"uid"')
    - name: copiedHarm
      expression: variables.creating && variables.after[?'resize-agent/harm'].orValue('').contains('"uid"')
    - name: copiedRuntime
      expression: variables.creating && variables.after[?'resize-agent/runtime'].orValue('').contains('"uid"')
    - name: copiedFloors
      expression: variables.creating && variables.after.exists(k, k.startsWith('floor.resize-agent/uid.'))
    # A new Pod may carry any template: the policy that sizes it at creation writes one in its creator's name.
    - name: forged
      expression: >-
        (variables.written + variables.before.filter(k, !(k in variables.after)))
        .filter(k, (k == 'resize-agent/status' && !variables.copiedStatus) ||
        (k == 'resize-agent/rescue' && !variables.copiedRescue) ||
        (k == 'resize-agent/usage' && !variables.copiedUsage) ||
        (k == 'resize-agent/harm' && !variables.copiedHarm) ||
        (k == 'resize-agent/runtime' && !variables.copiedRuntime) ||
        (k == 'resize-agent/template' && !variables.creating) ||
        (k.startsWith('floor.resize-agent/') && !variables.copiedFloors))
    # Likewise, whatever policy a new Pod carries cannot name its UID. Removing a policy gains nothing.
    - name: forgedPolicy
      expression: >-
        'resize-agent/policy' in variables.written && !variables.creating &&
        request.userInfo.username != 'system:serviceaccount:resize-agent:resize-agent-controller'
    - name: resizing
      expression: >-
        variables.written.filter(k,
        k in ['resize-agent/request', 'resize-agent/max', 'resize-agent/min', 'resize-agent/vpa',
        'resize-agent/reserve', 'resize-agent/accept-risk', 'resize-agent/reset'])
    # The name keeps an administrator's `kubectl replace` from removing the annotations by accident.
    - name: uninstalling
      expression: >-
        size(variables.written) == 0 && request.?options.?fieldManager.orValue('') == 'resize-agent-uninstall' &&
        authorizer.group('policy.resize-agent').resource('resizepauses').check('delete').allowed()
  validations:
    - expression: size(variables.forged) == 0 || variables.uninstalling
      reason: Forbidden
      messageExpression: >-
        'only resize-agent writes the annotation ' + variables.forged[0] +
        (variables.creating ? ': leave it out of a new Pod' : ': keep it as it is')
    - expression: "!variables.forgedPolicy"
      reason: Forbidden
      message: >-
        only resize-agent's controller writes the annotation resize-agent/policy: keep it as it is,
        and write a ResizePolicy instead
    # Whoever creates a Pod chooses its size anyway.
    - expression: >-
        size(variables.resizing) == 0 || variables.creating ||
        authorizer.group('').resource('pods').subresource('resize')
        .namespace(request.namespace).name(object.metadata.name).check('patch').allowed()
      reason: Forbidden
      messageExpression: >-
        'setting ' + variables.resizing[0] + ' resizes the Pod, so it needs the right to patch pods/resize'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-annotations
spec:
  policyName: resize-agent-annotations
  validationActions: [Deny]
---
# What the controller may do to a Pod: change one annotation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status, pods/resize, pods/ephemeralcontainers]
  matchConditions:
    - name: the-controller
      expression: request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent-controller'
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        request.?subResource.orValue('') == 'status' && object.status == oldObject.status &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        variables.after.all(k, k == 'resize-agent/policy' ||
        (k in variables.before && variables.before[k] == variables.after[k])) &&
        variables.before.all(k, k == 'resize-agent/policy' || k in variables.after)
      reason: Forbidden
      message: resize-agent's controller may change only the annotation resize-agent/policy
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-controller
spec:
  policyName: resize-agent-controller
  validationActions: [Deny]
---
# A policy or a WorkloadSize resizes Pods, so its author needs the right to do that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-policies
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [policy.resize-agent]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [clusterresizepolicies, resizepolicies, workloadsizes]
  matchConditions:
    - name: changes-the-spec
      expression: oldObject == null || object.?spec != oldObject.?spec
    - name: not-the-controllers-empty-one
      expression: >-
        request.userInfo.username != 'system:serviceaccount:resize-agent:resize-agent-controller' ||
        request.kind.kind != 'WorkloadSize' || oldObject != null || has(object.spec.containers)
  variables:
    # Empty means every namespace.
    - name: scope
      expression: request.?namespace.orValue('')
    - name: containers
      expression: object.?spec.?containers.orValue([])
    - name: blocks
      expression: >-
        [[dyn('spec'), dyn(object.?spec.orValue({}))]] +
        variables.containers.map(c, [dyn('spec.containers[' + c.name + ']'), dyn(c)])
    # Only quantities can contradict each other: a factor in min is at most 1x, and one in max at least.
    - name: crossed
      expression: >-
        ['cpu', 'memory'].map(r, variables.blocks.filter(b,
        ['min', 'max'].all(bound, isQuantity(string(b[1].?rightSize[?bound][?r].orValue(dyn('none'))))) &&
        quantity(string(b[1].rightSize.min[r])).isGreaterThan(quantity(string(b[1].rightSize.max[r]))))
        .map(b, string(b[0]) + '.rightSize.min.' + r)).filter(fields, size(fields) > 0)
    - name: absurd
      expression: >-
        ['requests.cpu', 'requests.memory', 'limits.cpu', 'limits.memory'].map(f, variables.containers.filter(c,
        quantity(string(c[?f.split('.')[0]][?f.split('.')[1]].orValue(dyn(0))))
        .isGreaterThan(quantity(f.endsWith('cpu') ? '10000' : '64Ti')))
        .map(c, 'spec.containers[' + c.name + '].' + f)).filter(fields, size(fields) > 0)
  validations:
    - expression: >-
        authorizer.group('').resource('pods').subresource('resize').namespace(variables.scope).check('patch').allowed()
      reason: Forbidden
      messageExpression: >-
        'a ' + request.kind.kind + ' resizes Pods, so it needs the right to patch pods/resize in ' +
        (variables.scope == '' ? 'every namespace' : 'the namespace ' + variables.scope)
    - expression: size(variables.crossed) == 0
      reason: Invalid
      messageExpression: variables.crossed[0][0] + ' is above the max beside it'
    - expression: size(variables.absurd) == 0
      reason: Invalid
      messageExpression: variables.absurd[0][0] + ' is more than any node has; the most is 10000 CPUs or 64Ti'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-policies
spec:
  policyName: resize-agent-policies
  validationActions: [Deny]
---
# All that an agent may do to a WorkloadSize: stop it from sizing new Pods, while the controller is away.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-withdrawal
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [policy.resize-agent]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [workloadsizes]
  matchConditions:
    - name: the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent' ||
        request.userInfo.username.startsWith('resize-agent:') ||
        'resize-agent' in request.userInfo.?groups.orValue([])
  variables:
    - name: before
      expression: oldObject.metadata.?labels.orValue({})
    - name: after
      expression: object.metadata.?labels.orValue({})
  validations:
    - expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        variables.after.all(k, k in variables.before && variables.before[k] == variables.after[k]) &&
        variables.before.all(k, k == 'resize-agent/sizes-new-pods' || k in variables.after)
      reason: Forbidden
      message: resize-agent may only remove the label resize-agent/sizes-new-pods from a WorkloadSize
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-withdrawal
spec:
  policyName: resize-agent-withdrawal
  validationActions: [Deny]
---
# New Pods are sized from a WorkloadSize's status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-sizes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [policy.resize-agent]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [workloadsizes/status]
  validations:
    - expression: request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent-controller'
      reason: Forbidden
      message: only resize-agent's controller writes the status of a WorkloadSize
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-sizes
spec:
  policyName: resize-agent-sizes
  validationActions: [Deny]
