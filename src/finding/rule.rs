//! Every rule that a finding can carry. `docs/rules.md` is generated from this table.

use super::Severity;
use crate::base::text::nearest;

struct Row {
    id: &'static str,
    family: &'static str,
    severity: Severity,
    summary: &'static str,
    hint: &'static str,
}

macro_rules! rules {
    ($($family:literal { $($variant:ident $id:literal $severity:ident $summary:literal, $hint:literal;)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule { $($($variant,)*)* }

        impl Rule {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            fn row(self) -> &'static Row {
                match self {
                    $($(Self::$variant => &Row { id: $id, family: $family, severity: Severity::$severity, summary: $summary, hint: $hint },)*)*
                }
            }
        }
    };
}

rules! {
    "Any object" {
        Unreadable "unreadable" Error "The object or document could not be parsed.", "Correct it; until then, what depends on it is unknown.";
        UnknownField "unknown-field" Error "A field that the kind does not have. The API server refuses or drops it.", "Check its spelling and indentation.";
        MalformedPolicy "malformed-policy" Error "A value of the wrong type.", "Quote text such as yes or 1.10, and check lists and indentation.";
        PolicySchema "policy-schema" Error "A required field is missing, or a value is not one of those allowed.", "See `kubectl explain` for the field.";
        CelInvalid "cel-invalid" Error "A CEL expression does not compile.", "Correct it at the line and column given.";
        CelType "cel-type" Warning "A CEL expression reads a field that is not there, or compares with a value that it never has. An error in a Guardrail.", "Correct it at the line and column given.";
        CelQuestion "cel-authorizer" Warning "An `authorizer` call names a verb or resource that Kubernetes never asks about. An error in a Guardrail, where that is certain.", "Write it as in a Role. Only literals are checked, so string('x') lets one of your own through.";
        CelCheckUnplaced "cel-check-without-namespace" Warning "An `authorizer` check of a namespaced resource names no namespace, so no RoleBinding counts.", "Add .namespace(...), with '' if all namespaces are meant.";
        CelUnsupported "cel-unsupported" Info "A CEL expression may be sound, but inforce cannot evaluate it.", "Nothing, if the API server takes it; preflight will say that it could not tell.";
        ExecutorInvalid "executor-invalid" Error "An Executor's needs or manifests are malformed.", "See `kubectl explain executor.spec`.";
        ExecutorSecretData "executor-secret-data" Warning "An Executor's manifest holds a Secret's data.", "Keep only apiVersion, kind and metadata; nothing else is read.";
    }
    "RBAC" {
        GrantedToEveryone "granted-to-everyone" Error "A binding names everybody, every user or every service account. A warning if it only lets users read what leads nowhere, and a note for URLs alone.", "Name the subjects that need it.";
        RouteToClusterAdmin "route-to-cluster-admin" Error "A subject is not cluster-admin, but can become it.", "Take away one step of the route: see `inforce who-can become cluster-admin`.";
        ClusterAdmin "cluster-admin" Warning "A subject may do anything in the cluster.", "Give it only what it needs, or accept it in a baseline.";
        MissingRole "binding-without-role" Warning "A binding names a role that does not exist. Whoever makes that role gives it to the subjects.", "Correct roleRef, or delete the binding.";
        MissingAccount "binding-without-account" Warning "A binding names a service account that does not exist. Whoever makes that account has the role.", "Correct the subject, or remove it.";
        MissingNamespace "binding-without-namespace" Warning "A binding names service accounts of a namespace that does not exist. Whoever gets that namespace has the role.", "Correct the subject, or remove it.";
        MatchesNothing "rule-matches-nothing" Warning "A role's rule names a resource or a verb that no request has.", "Write the plural with its own group, as `kubectl api-resources` lists them, and Kubernetes' verbs.";
    }
    "Guardrails and Executors" {
        GuardrailFailed "guardrail-failed" Error "An assertion of a Guardrail fails in a namespace.", "Mend the namespace, or add an exemption.";
        GuardrailExempt "guardrail-exempt" Info "An assertion would not pass but for an exemption.", "Mend the namespace before the exemption lapses.";
        ExecutorDenied "executor-denied" Error "A deployer lacks a right that its job needs.", "`inforce executors --fix` prints the RBAC.";
    }
    "Flux and Argo CD" {
        SyncAsController "sync-as-controller" Warning "A Kustomization, HelmRelease or Application syncs with its controller's own rights, which are usually cluster-admin's.", "Set serviceAccountName or Flux's --default-service-account; for Argo CD, turn impersonation on.";
        SyncWithoutAccount "sync-without-account" Warning "Argo CD impersonates, but has no account for an Application, and so does not sync it.", "See the project's destinationServiceAccounts, destinations and sourceNamespaces.";
    }
    "Istio" {
        PeerSelector "peer-selector-invalid" Error "A selector key is empty, a key or value holds `*`, or it is too large.", "Name each label exactly.";
        PeerMatchExpressions "peer-match-expressions" Error "A selector has `matchExpressions`. Pruned, it selects the whole namespace.", "Use matchLabels, with one policy for each set of labels.";
        PeerMode "peer-mode-invalid" Error "A mode other than UNSET, DISABLE, PERMISSIVE and STRICT.", "Write the mode in capitals.";
        PeerPort "peer-port-invalid" Error "A port key is not a plain number from 1 to 65535.", "Write the number that the workload listens on.";
        PeerPortsEmpty "peer-ports-empty" Error "`portLevelMtls` has no entry.", "Add a port, or remove the field.";
        PeerPortsSelector "peer-ports-without-selector" Error "`portLevelMtls` without a selector label.", "Add selector.matchLabels.";
        PeerSelectorEmpty "peer-selector-empty" Warning "A selector has no labels, so the policy covers the whole namespace.", "Add labels, or remove the selector.";
        AlphaAuthentication "alpha-authentication" Error "A `Policy` or `MeshPolicy` of `authentication.istio.io`.", "Use PeerAuthentication and RequestAuthentication.";
        Shadowed "shadowed" Warning "An older PeerAuthentication wins wherever this one applies.", "Merge the two, or delete one. A stricter mode or a longer selector does not help.";
        PartlyShadowed "partly-shadowed" Info "An older PeerAuthentication wins on pods that both select.", "Make sure that no pod carries both sets of labels.";
        RootSelector "root-selector-ignored" Warning "A PeerAuthentication with a selector is in the root namespace.", "Move it to the workload's namespace.";
        OtherRevision "other-revision" Info "A PeerAuthentication is labelled for another Istio revision.", "Remove istio.io/rev to have it count for every revision.";
        Undiscovered "outside-discovery" Warning "A PeerAuthentication is outside the mesh's `discoverySelectors`.", "Label the namespace, or delete the policy.";
        StrictUnderDisable "strict-under-disable" Warning "A STRICT workload or port is under a DISABLE namespace, so its clients send plaintext.", "Make the namespace PERMISSIVE, or give clients a DestinationRule with ISTIO_MUTUAL.";
        ServicePort "service-port" Warning "A port entry names a Service's port instead of its target port.", "Write the targetPort.";
        AmbientDiffers "ambient-differs" Info "Ambient mode would resolve this differently. A warning in an ambient namespace.", "Set the workload's mode explicitly, and avoid DISABLE.";
    }
    "Istio: workloads and authorization" {
        OutsideMesh "outside-mesh" Warning "A workload is not in the mesh, so no Istio policy protects it. A note where only the root namespace's policies, or none, are about it.", "Label its namespace or its pods, and restart them.";
        MtlsLowered "mtls-lowered" Warning "A workload has weaker mTLS than its namespace. A note for one port of a PeerAuthentication.", "Narrow the exception, or remove it.";
        CallerUnknown "caller-matches-nothing" Warning "No workload has this principal, service account or namespace.", "Check its spelling, unless the caller is yet to come or is in another cluster.";
        CallerOutsideMesh "caller-outside-mesh" Warning "A rule names a caller that is not in the mesh, and so has no identity.", "Bring the caller into the mesh.";
        PrincipalMalformed "principal-malformed" Warning "A principal has `spiffe://`, lacks a part, or is a short `cluster.local` pattern under another trust domain.", "Write TRUSTDOMAIN/ns/NAMESPACE/sa/ACCOUNT, or use namespaces.";
        LiteralStar "literal-star" Warning "A star inside a path or a principal matches only itself.", "Put it at the start or the end. In a path, write {*} for a segment.";
        HostWithoutPort "host-without-port" Warning "A DENY rule names a host, but not the same with a port.", "Add HOST:*.";
        DenyShutsTcp "deny-shuts-tcp" Warning "A DENY rule with HTTP fields and no `ports` also refuses a port that is not HTTP.", "Add the HTTP ports to the rule.";
        HttpOnZtunnel "http-on-ztunnel" Warning "A policy with HTTP fields selects an ambient workload, whose ztunnel cannot see them.", "Use a waypoint, and attach the policy with targetRefs.";
        WaypointOmitted "waypoint-omitted" Warning "The ALLOW policies of a pod do not allow its waypoint, which is the caller that it sees.", "Allow the waypoint's service account, and move the other rules to it.";
        TokenNeverRead "token-never-read" Warning "A rule tests a token, but no RequestAuthentication on the workload reads one.", "Add a RequestAuthentication for the issuer.";
        TokenNotDemanded "token-not-demanded" Info "A RequestAuthentication refuses bad tokens, but nothing refuses a request with none.", "Add an AuthorizationPolicy with requestPrincipals.";
    }
    "NetworkPolicy" {
        EgressWithoutDns "egress-without-dns" Warning "Egress is isolated, and no rule allows DNS over UDP. A note where no egress is allowed at all.", "Allow 53/UDP and 53/TCP to the cluster's DNS.";
        EgressShutsIngress "egress-shuts-ingress" Warning "A policy with only egress rules and no `policyTypes` isolates ingress too.", "Write policyTypes: [Egress].";
        RulesIgnored "rules-ignored" Warning "A policy has rules of a type that `policyTypes` leaves out.", "Add the type, or remove the rules.";
        PortNameUndeclared "port-name-undeclared" Warning "A rule names a port that none of its destination pods declares.", "Name the containerPort, or write its number.";
        TunnelBlocked "tunnel-blocked" Warning "An ambient pod's rules do not allow 15008, which carries all its traffic in the mesh.", "Allow 15008/TCP with the same peers.";
        TunnelOpen "tunnel-open" Info "An ambient pod admits 15008 from anywhere, which undoes its other rules for callers in the mesh.", "Give that rule the same peers, or add an AuthorizationPolicy.";
    }
    "Policies that do nothing" {
        SelectsNoWorkload "selector-matches-no-workload" Warning "A policy's selector, or a peer's, matches no workload.", "Check its labels against the pod template's, unless the workload is yet to come.";
        BindingWithoutPolicy "binding-without-policy" Warning "A binding names a ValidatingAdmissionPolicy that does not exist.", "Correct policyName, or delete the binding.";
        PolicyWithoutBinding "policy-without-binding" Warning "No binding names this ValidatingAdmissionPolicy.", "Add a ValidatingAdmissionPolicyBinding.";
        UnknownResource "unknown-resource" Warning "A resource rule names no resource that exists, so it matches nothing.", "Write the plural, in lower case, with its own group and version: see `kubectl api-resources`.";
        SelectsNothing "selector-selects-nothing" Warning "A `namespaceSelector` matches no namespace.", "Check its labels, unless the namespaces are yet to come.";
        KyvernoNotRegistered "kyverno-not-registered" Warning "The API server sends Kyverno no request, so none of its policies is enforced.", "See whether Kyverno's admission controller runs. It registers its webhooks itself.";
        PolicyNotReady "policy-not-ready" Warning "Kyverno reports that the policy is not Ready.", "See the policy's status, and Kyverno's log.";
        ExceptionWithoutPolicy "exception-without-policy" Warning "An exception names a policy or rule that does not exist.", "Correct the name (namespace/name for a Policy), or delete the exception.";
        ExceptionIgnored "exception-ignored" Warning "Kyverno accepts no exceptions from this namespace.", "See Kyverno's --enablePolicyException and --exceptionNamespace.";
        ExceptionMissesAutogen "exception-misses-autogen" Warning "An exception lists a pod controller, but not the copy of the rule that checks it.", "Add the autogen rule to ruleNames.";
        ExceptionOperations "exception-operations-ignored" Warning "Kyverno does not read the `operations` of an exception, so it exempts them all.", "Test request.operation in spec.conditions instead.";
        ExceptionExpired "exception-expired" Info "An exception has expired.", "Delete it.";
    }
    "Kyverno: the policy" {
        PolicyMetadata "policy-metadata" Error "A name over 63 bytes, or autogen set to `all`. A warning for a ClusterPolicy with a namespace.", "Correct the metadata.";
        DuplicateRuleName "duplicate-rule-name" Error "Two rules have one name.", "Rename one.";
        TypeMissing "rule-type-missing" Error "A rule has no validate, mutate, generate or verifyImages.", "Add one, and check its indentation.";
        TypeMultiple "rule-type-multiple" Error "A rule has more than one type.", "Split it into one rule for each.";
        ProcessingDisabled "processing-disabled" Error "`admission: false` with background off, or with a rule that is not validate.", "Turn admission on.";
        OverrideInvalid "override-invalid" Error "Enforce and Audit overrides overlap, or a Policy has spec-level overrides.", "Give each namespace one action.";
        WebhookTimeout "webhook-timeout" Error "A timeout outside 1 to 30 seconds.", "Choose one from 1 to 30.";
        DeprecatedField "deprecated-field" Error "A removed field, or the old and new spelling of one together.", "Keep only the current spelling.";
        DeprecatedValue "deprecated-value" Warning "A lower-case action, or the operator In or NotIn.", "Write Audit, Enforce, AnyIn, AllIn, AnyNotIn or AllNotIn.";
        KyvernoRefuses "kyverno-refuses" Warning "The policy is sound, but a fault in Kyverno's own checks refuses it.", "Rewrite it as the message says.";
        MatchConditionCel "match-condition-cel" Error "A webhook match condition does not compile.", "Correct it at the line and column given.";
    }
    "Kyverno: match and exclude" {
        MatchEmpty "match-empty" Error "A match entry describes no resource.", "Add resources.kinds.";
        MatchKindMissing "match-kind-missing" Error "A match entry names no kind.", "Add resources.kinds.";
        AnyAllMixed "any-all-mixed" Error "`any` beside `all`, or either beside a flat `resources`.", "Keep one form.";
        NameAndNames "name-and-names" Error "Both `name` and `names`.", "Move name into names.";
        RoleFormat "role-format" Error "A `roles` entry is not `namespace:name`.", "Write the role's namespace, one colon, and its name. Only a system: or kubeadm: name holds more.";
        SubjectInvalid "subject-invalid" Error "A subject lacks a name, a known kind or, for a service account, a namespace.", "Write it as in a RoleBinding.";
        SelectorInvalid "selector-invalid" Error "A label selector does not parse.", "Use valid labels, and In, NotIn, Exists or DoesNotExist.";
        SelectorEmpty "selector-empty" Error "A label selector has no requirement.", "Add one, or remove the selector.";
        NamespacedPolicyNamespaces "namespaced-policy-namespaces" Error "A Policy filters by `namespaces`.", "Remove the field, or use a ClusterPolicy.";
        NamespacedPolicyClusterKind "namespaced-policy-cluster-kind" Error "A Policy names a cluster-scoped kind.", "Use a ClusterPolicy.";
        MatchExcludeEmptySet "match-exclude-empty-set" Error "The exclude covers the whole match. A warning where Kyverno does not notice.", "Narrow the exclude.";
        WildcardKind "wildcard-kind" Error "Kind `*` with background on, beside another kind, or with a body beyond metadata.", "Name the kinds.";
        BackgroundSubresource "background-subresource" Error "A validate rule on a subresource with background on.", "Set spec.background to false.";
        UnknownKind "unknown-kind" Warning "A matched kind is not known. Kyverno leaves such a policy not Ready.", "Check the spelling; for a custom kind, add its CRD to -f or use --cluster.";
    }
    "Kyverno: variables and conditions" {
        InvalidVariable "invalid-variable" Error "A `{{ }}` that is not JMESPath, or reads nothing that is defined.", "Start from request, element or a context entry, or escape it as \\{{.";
        BackgroundUserInfo "background-user-info" Error "The requester is used while background is on, which is the default.", "Set spec.background to false.";
        VariableForbiddenHere "variable-forbidden-here" Error "A variable in match, exclude, a JSON patch's path or `imageReferences`.", "Use a precondition, or a literal.";
        ElementOutsideForeach "element-outside-foreach" Error "`element` is used outside a foreach.", "Move it into the foreach entry.";
        ContextName "context-name" Error "A context entry has no name, or a reserved one.", "Give it a name of its own.";
        ContextConfigmap "context-configmap" Error "A `configMap` source lacks its name or namespace.", "Give both.";
        ContextSource "context-source" Error "A context entry has other than one source, or an incomplete one.", "Give one complete source.";
        ConditionInvalid "condition-invalid" Error "A condition lacks a part, has an unknown operator, or compares the operation with no operation.", "Give key, operator and value.";
    }
    "Kyverno: rule bodies" {
        ValidateBody "validate-body" Error "A validate or its foreach has other than one way to validate.", "Keep one.";
        PatternAnchor "pattern-anchor" Error "An anchor that is not allowed in this place.", "+() belongs in mutations, ^() takes a list, and generate.data takes none.";
        MetadataValueNotString "metadata-value-not-string" Error "A label or annotation value is not a string.", "Quote it.";
        PodSecurityExclude "pod-security-exclude" Error "A Pod Security exclusion does not fit its control or level.", "Container controls need images, pod controls take none; restrictedField goes with values.";
        CelMisuse "cel-misuse" Error "`celPreconditions` without `validate.cel`, `context` with it, or half of a param pair.", "Use CEL fields together, and JMESPath fields together.";
        MutateBody "mutate-body" Error "A mutate or its foreach has more than one patch.", "Keep one, or split the rule.";
        JsonPatchInvalid "json-patch-invalid" Error "A JSON patch does not parse, or an operation is malformed.", "Write a list of op, path and value, with paths that start with a slash.";
        MutateTargetsMissing "mutate-targets-missing" Error "`mutateExistingOnPolicyUpdate` without targets.", "Add mutate.targets.";
        MutateTargetNamespace "mutate-target-namespace" Error "A Policy mutates a target in another namespace.", "Use a ClusterPolicy.";
        MutationSchema "mutation-schema" Warning "A mutation sets a field that the kind's OpenAPI schema lacks. Needs a cluster.", "See `kubectl explain` for the kind.";
        SubresourceMissing "subresource-missing" Warning "A rule touches `status` or `replicas` but does not match the subresource.", "Also match Kind/status or Kind/scale.";
        GenerateBody "generate-body" Error "A generate has more than one source, or an incomplete target.", "Give apiVersion, kind, name, and one of data and clone.";
        GenerateNamespace "generate-namespace" Error "The target's namespace does not fit its scope, or a Policy reaches outside its own.", "Set namespace for namespaced kinds only; use a ClusterPolicy to cross namespaces.";
        GenerateCloneList "generate-clone-list" Error "A cloneList mixes scopes, or its source namespace does not fit.", "Use one rule for each scope.";
        GenerateVariable "generate-variable" Warning "A variable in a clone's source or in the generated kind.", "Use a literal, so that permissions and synchronization can be checked.";
        VerifyImagesInvalid "verify-images-invalid" Error "No image reference, a malformed attestor, or an unknown algorithm.", "Give imageReferences, and one source for each attestor entry.";
        VerifyImagesAuditDigest "verify-images-audit-digest" Error "Audit with `mutateDigest` on. Both are defaults.", "Set mutateDigest to false, or enforce.";
        PermissionMissing "permission-missing" Error "A Kyverno controller lacks a right that the rule needs. A warning for reports. Needs a cluster.", "Grant it to the controller's service account.";
        CheckFailed "check-failed" Warning "A permission, or a rule of a CRD, could not be checked.", "See the cause; nothing is known about it.";
    }
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.row().id
    }

    pub fn family(self) -> &'static str {
        self.row().family
    }

    pub fn severity(self) -> Severity {
        self.row().severity
    }

    pub fn summary(self) -> &'static str {
        self.row().summary
    }

    pub fn hint(self) -> &'static str {
        self.row().hint
    }
}

impl std::str::FromStr for Rule {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let rules = || Self::ALL.iter().copied();
        rules().find(|rule| rule.id() == id).ok_or_else(|| {
            match nearest(id, rules().map(Self::id)) {
                Some(guess) => format!("no such rule; did you mean {guess}?"),
                None => "no such rule; see inforce lint --list-rules".into(),
            }
        })
    }
}
