# Gives a new Pod the size that its WorkloadSize offers. If anything here fails, the Pod is created as it is.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: resize-agent-at-creation
spec:
  failurePolicy: Ignore
  # A webhook may inject a sidecar after the first run.
  reinvocationPolicy: IfNeeded
  paramKind:
    apiVersion: policy.resize-agent/v1alpha1
    kind: WorkloadSize
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    # This runs for each WorkloadSize in the namespace, so the test that fails most often comes first. A ReplicaSet's
    # name is its Deployment's and a hash, and a Job's is its owner's and a number or a generated ending.
    - name: its-workload
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.name.startsWith(params.spec.workload.name) && owner.?controller.orValue(false) &&
        owner.kind == params.status.podOwner &&
        owner.name.substring(size(params.spec.workload.name)).matches(
        owner.kind == params.spec.workload.kind ? '^$' :
        owner.kind == 'Job' ? '^-([0-9]+|[bcdfghjklmnpqrstvwxz2456789]{5})$' : '^-[^-]+$')) &&
        params.status.observedGeneration == params.metadata.generation && !has(object.spec.resources) &&
        object.metadata.?annotations[?'resize-agent/ignore'].orValue('').trim().lowerAscii() != 'true'
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: guaranteed
      expression: >-
        variables.containers.all(c, ['cpu', 'memory'].all(r, c.?resources.?limits[?r].hasValue() &&
        quantity(c.resources.limits[r]).compareTo(quantity(c.resources.?requests[?r].orValue('0'))) == 0))
    # A member of a StatefulSet has its name by now, and its own offers come first.
    - name: open
      expression: >-
        params.status.?memberOffers.orValue([]).filter(o, o.pod == object.metadata.?name.orValue('')) +
        params.status.offers
    # Nothing learned may change what a program reads through the downward API.
    - name: unread
      expression: >-
        variables.open.filter(o, ['requests.cpu', 'requests.memory', 'limits.cpu', 'limits.memory'].all(f,
        o.size[?f.split('.')[0]][?f.split('.')[1]] == o.chosen[?f.split('.')[0]][?f.split('.')[1]] ||
        !(variables.containers.exists(c, c.?env.orValue([]).exists(e, e.?valueFrom.?resourceFieldRef.hasValue() &&
        e.valueFrom.resourceFieldRef.resource == f &&
        e.valueFrom.resourceFieldRef.?containerName.orValue(c.name) == o.container)) ||
        object.spec.?volumes.orValue([]).exists(v, ([dyn(v)] + v.?projected.?sources.orValue([])).exists(s,
        s.?downwardAPI.?items.orValue([]).exists(i, has(i.resourceFieldRef) &&
        i.resourceFieldRef.resource == f && i.resourceFieldRef.containerName == o.container))))))
    # A container that no longer has the template's size gets nothing, and so neither does one that has had its offer.
    # The recorded size is rounded up to a whole byte.
    - name: fitting
      expression: >-
        variables.unread.filter(o, (o.guaranteed || !variables.guaranteed) && variables.containers.exists(c,
        c.name == o.container && o.?image.orValue(c.image) == c.image && ['cpu', 'memory'].all(r, [
        quantity(o.template.?requests[?r].orValue('0')).sub(quantity(c.?resources.?requests[?r].orValue('0'))),
        quantity(o.template.?limits[?r].orValue('0')).sub(quantity(c.?resources.?limits[?r].orValue('0')))
        ].all(gap, !gap.isLessThan(quantity('0')) && gap.isLessThan(quantity(r == 'cpu' ? '1m' : '1'))))))
    - name: offers
      expression: variables.fitting.filter(o, o == variables.fitting.filter(p, p.container == o.container)[0])
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          size(variables.offers) == 0 ? Object{} : Object{
          metadata: Object.metadata{annotations: {'resize-agent/template':
          object.metadata.?annotations[?'resize-agent/template'].orValue('') + '\n' +
          variables.offers.map(o, string(o.record)).join('')}},
          spec: Object.spec{
          containers: variables.offers.filter(o, object.spec.containers.exists(c, c.name == o.container))
          .map(o, Object.spec.containers{name: o.container, resources: Object.spec.containers.resources{
          requests: o.size.?requests.orValue({}), limits: o.size.?limits.orValue({})}}),
          initContainers: variables.offers.filter(o, !object.spec.containers.exists(c, c.name == o.container))
          .map(o, Object.spec.initContainers{name: o.container, resources: Object.spec.initContainers.resources{
          requests: o.size.?requests.orValue({}), limits: o.size.?limits.orValue({})}})}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: resize-agent-at-creation
spec:
  policyName: resize-agent-at-creation
  # The controller labels the WorkloadSizes that have something to offer.
  paramRef:
    selector:
      matchLabels:
        resize-agent/sizes-new-pods: "true"
    parameterNotFoundAction: Allow
