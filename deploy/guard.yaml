# Refuses to lower a memory limit below the floor that the agent has published for the container.
# It covers Pods that are guarded by resize-agent/guard or by a policy, and needs no webhook and no other file.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resize-agent-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/resize]
  matchConditions:
    # The agent removes the floors of a Pod that is not guarded. This lifts the guard at once, and without the agent.
    - name: guarded
      expression: >-
        [oldObject.metadata.?annotations[?'resize-agent/guard'].orValue('').trim().lowerAscii()].exists(own,
        own == 'true' || (own != 'false' &&
        oldObject.metadata.?annotations[?'resize-agent/policy'].orValue('').contains('"guard":{"enabled":true')))
    # Floors that are marked with another Pod's UID were copied. Unmarked ones can only be an older agent's.
    - name: its-own-floors
      expression: >-
        oldObject.metadata.?annotations[?('floor.resize-agent/uid.' + oldObject.metadata.uid)].hasValue() ||
        !oldObject.metadata.?annotations.orValue({}).exists(k, k.startsWith('floor.resize-agent/uid.'))
    # The agent changes the spec only after the kernel holds the new limit.
    - name: not-the-agent
      expression: >-
        !(request.userInfo.username == 'system:serviceaccount:resize-agent:resize-agent' ||
        request.userInfo.username.startsWith('resize-agent:'))
  variables:
    - name: byPolicy
      expression: >-
        oldObject.metadata.annotations[?'resize-agent/policy'].orValue('').contains('"guard":{"enabled":true')
    - name: before
      expression: oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])
    # A container that is restarted for the change does not carry its memory over.
    - name: limited
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]))
        .filter(c, c.?resources.?limits.?memory.hasValue() &&
        !c.?resizePolicy.orValue([]).exists(p, p.resourceName == 'memory' && p.restartPolicy == 'RestartContainer'))
        .map(c, {'name': string(c.name), 'limit': string(c.resources.limits.memory),
        'floor': string(oldObject.metadata.annotations[?('floor.resize-agent/' + c.name)].orValue(''))})
    # A Pod's own limit has the floor named Pod. One that this patch adds must at least hold each container.
    - name: own
      expression: >-
        oldObject.metadata.annotations.filter(k, object.spec.?resources.?limits.?memory.hasValue() &&
        ('floor.resize-agent/Pod' in oldObject.metadata.annotations
        ? k == 'floor.resize-agent/Pod' : k.startsWith('floor.resize-agent/')))
        .map(k, {'name': 'Pod', 'limit': string(object.spec.resources.limits.memory),
        'floor': string(oldObject.metadata.annotations[k])})
    # A limit that stays or grows passes, even under the floor.
    - name: deadly
      expression: >-
        (variables.limited + variables.own).filter(c,
        isQuantity(c.floor) && quantity(c.limit).isLessThan(quantity(c.floor)) &&
        !(c.name == 'Pod' ? [oldObject.spec] : variables.before.filter(b, b.name == c.name))
        .exists(b, b.?resources.?limits.?memory.hasValue() &&
        !quantity(c.limit).isLessThan(quantity(b.resources.limits.memory))))
  validations:
    - expression: size(variables.deadly) == 0
      reason: Forbidden
      messageExpression: >-
        'a memory limit of ' + variables.deadly[0].limit + ' could kill ' +
        (variables.deadly[0].name == 'Pod' ? 'the Pod' : 'container ' + variables.deadly[0].name) +
        ': its floor, the recent peak plus a margin, is ' + variables.deadly[0].floor +
        '. Ask for at least that, or override with: kubectl annotate pod -n ' + request.namespace + ' ' +
        request.name + (variables.byPolicy ? ' --overwrite resize-agent/guard=false' : ' resize-agent/guard-')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resize-agent-guard
spec:
  policyName: resize-agent-guard
  validationActions: [Deny]
