//! The fields of Kyverno's policies and exceptions, so that they can be checked with no cluster.

use std::sync::LazyLock;

use crate::schema::Document;

pub static SHAPE: LazyLock<Document> = LazyLock::new(|| Document::from_table(TABLE));

const TABLE: &str = "
Spec = rules:[Rule] admission:bool background:bool emitWarning:bool applyRules:All|One failurePolicy:Fail|Ignore generateExisting:bool generateExistingOnPolicyUpdate:bool mutateExistingOnPolicyUpdate:bool schemaValidation:bool useServerSideApply:bool validationFailureAction:Audit|Enforce|audit|enforce validationFailureActionOverrides:[Override] webhookConfiguration:Webhook webhookTimeoutSeconds:int
Webhook = failurePolicy:Fail|Ignore timeoutSeconds:int matchConditions:[Named]
Override = action:Audit|Enforce|audit|enforce namespaces:[text] namespaceSelector:Selector
Named = name! expression!
Rule = name! match!:Match exclude:Match context:[Context] preconditions:any celPreconditions:[Named] validate:Validate mutate:Mutate generate:Generate verifyImages:[Verify] imageExtractors:{[Extractor]} reportProperties:{text} skipBackgroundRequests:bool
Extractor = path! name key value jmesPath

Match = +Filter any:[Filter] all:[Filter]
Filter = resources:Resources subjects:[Subject] roles:[text] clusterRoles:[text]
Resources = kinds:[text] name names:[text] namespaces:[text] operations:[CREATE|UPDATE|DELETE|CONNECT] annotations:{text} selector:Selector namespaceSelector:Selector
Subject = kind name namespace apiGroup
Selector = matchLabels:{text} matchExpressions:[Requirement]
Requirement = key! operator! values:[text]

Context = name configMap:ConfigMap apiCall:ApiCall variable:Variable imageRegistry:Registry globalReference:Global
ConfigMap = name namespace
ApiCall = urlPath method:GET|POST data:[Entry] service:Service jmesPath default:any
Service = url caBundle headers:[Entry]
Entry = key! value!:any
Variable = value:any jmesPath default:any
Registry = reference jmesPath imageRegistryCredentials:Credentials
Credentials = secrets:[text] providers:[default|amazon|azure|google|github] allowInsecureRegistry:bool
Global = name jmesPath
Loop = list context:[Context] preconditions:any

Validate = +Checks message failureAction:Audit|Enforce failureActionOverrides:[Override] allowExistingViolations:bool assert:any podSecurity:PodSecurity cel:Cel manifests:Manifests
Checks = pattern:any anyPattern:any deny:Deny foreach:[ValidateEach]
ValidateEach = +Loop +Checks elementScope:bool
Deny = conditions:any
PodSecurity = level:privileged|baseline|restricted version exclude:[Control]
Control = controlName! images:[text] restrictedField values:[text]
Cel = expressions:[Validation] variables:[Named] auditAnnotations:[Annotation] paramKind:ParamKind paramRef:ParamRef generate:bool
Validation = expression! message messageExpression reason
Annotation = key! valueExpression!
ParamKind = apiVersion kind
ParamRef = name namespace selector:Selector parameterNotFoundAction
Manifests = attestors:[Attestors] annotationDomain repository ignoreFields:[any] dryRun:any

Mutate = +Patches targets:[Target] mutateExistingOnPolicyUpdate:bool
Patches = patchStrategicMerge:any patchesJson6902 foreach:[MutateEach]
MutateEach = +Loop +Patches order:Ascending|Descending
Reference = apiVersion kind namespace name uid
Target = +Reference selector:Selector context:[Context] preconditions:any

Generate = +Reference +Sources foreach:[GenerateEach] synchronize:bool generateExisting:bool orphanDownstreamOnPolicyDelete:bool
Sources = data:any clone:ConfigMap cloneList:CloneList
GenerateEach = +Loop +Reference +Sources
CloneList = namespace kinds:[text] selector:Selector

Verify = imageReferences:[text] skipImageReferences:[text] image type:Cosign|SigstoreBundle|Notary attestors:[Attestors] attestations:[Attestation] failureAction:Audit|Enforce mutateDigest:bool verifyDigest:bool required:bool useCache:bool cosignOCI11:bool repository key roots subject issuer annotations:{text} additionalExtensions:{text} imageRegistryCredentials:Credentials validate:VerifyRule
VerifyRule = message deny:Deny
Attestation = name type predicateType attestors:[Attestors] conditions:[any]
Attestors = count:int entries:[Attestor]
Attestor = keys:Keys certificates:Certificates keyless:Keyless attestor:any annotations:{text} repository signatureAlgorithm
Logs = rekor:Rekor ctlog:Ctlog
Keys = +Logs publicKeys kms secret:ConfigMap signatureAlgorithm
Certificates = +Logs cert certChain
Keyless = +Logs issuer issuerRegExp subject subjectRegExp roots additionalExtensions:{text}
Rekor = url pubkey ignoreTlog:bool
Ctlog = pubkey tsaCertChain ignoreSCT:bool

Filters = any:[Filter] all:[Filter]
Conditions = any:[Condition] all:[Condition]
Condition = key:any operator value:any message
Cleanup = schedule! match!:Filters exclude:Filters conditions:Conditions context:[Context] deletionPropagationPolicy:Foreground|Background|Orphan
Exception = exceptions!:[Exempted] match!:Filters background:bool conditions:Conditions podSecurity:[Control]
Exempted = policyName! ruleNames!:[text]
";
