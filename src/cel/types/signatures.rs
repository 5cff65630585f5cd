//! The overloads of each operator and function that Kubernetes 1.34 gives to admission policies.

use std::{collections::BTreeMap, sync::LazyLock};

use super::Type;

/// Each line is `names : parameters > result`. A name that starts with a dot is a method of the first
/// parameter. `A` and `B` stand for any one type, `[A]` for a list, `{A,B}` for a map, and `?A` for an
/// optional. After a `;` come the types that `T` stands for in turn.
const TABLE: &str = "
    !_ @not_strictly_false : bool > bool
    _&&_ _||_ : bool bool > bool
    -_ : T > T ; int double
    _+_ : T T > T ; int uint double string bytes duration [A]
    _-_ : T T > T ; int uint double duration
    _+_ _-_ : timestamp duration > timestamp
    _+_ : duration timestamp > timestamp
    _-_ : timestamp timestamp > duration
    _*_ _/_ : T T > T ; int uint double
    _%_ : T T > T ; int uint
    _<_ _<=_ _>_ _>=_ : T T > bool ; bool string bytes duration timestamp
    _<_ _<=_ _>_ _>=_ : int T > bool ; int uint double
    _<_ _<=_ _>_ _>=_ : uint T > bool ; int uint double
    _<_ _<=_ _>_ _>=_ : double T > bool ; int uint double
    _==_ _!=_ : A A > bool
    _?_:_ : bool A A > A
    @in : A T > bool ; [A] {A,B}
    _[_] : [A] int > A
    _[_] : {A,B} A > B
    _[_] : ?[A] int > ?A
    _[_] : ?{A,B} A > ?B
    _[?_] : T int > ?A ; [A] ?[A]
    _[?_] : T A > ?B ; {A,B} ?{A,B}
    size .size : T > int ; string bytes [A] {A,B}
    type : A > type
    dyn : A > dyn
    bool : T > bool ; bool string
    bytes : T > bytes ; bytes string
    double : T > double ; double int uint string
    duration : T > duration ; duration string
    int : T > int ; int uint double string duration timestamp
    uint : T > uint ; uint int double string
    string : T > string ; string bool int uint double bytes duration timestamp IP CIDR
    timestamp : T > timestamp ; timestamp string int
    .getDate .getDayOfMonth .getDayOfWeek .getDayOfYear .getFullYear .getMonth : timestamp > int
    .getDate .getDayOfMonth .getDayOfWeek .getDayOfYear .getFullYear .getMonth : timestamp string > int
    .getHours .getMinutes .getSeconds .getMilliseconds : T > int ; timestamp duration
    .getHours .getMinutes .getSeconds .getMilliseconds : timestamp string > int

    .contains .startsWith .endsWith .matches matches : string string > bool
    .lowerAscii .upperAscii .trim strings.quote : string > string
    .charAt .substring : string int > string
    .substring : string int int > string
    .indexOf .lastIndexOf : string string > int
    .indexOf .lastIndexOf : string string int > int
    .replace : string string string > string
    .replace : string string string int > string
    .split .findAll : string string > [string]
    .split .findAll : string string int > [string]
    .find : string string > string
    .join : [string] > string
    .join : [string] string > string
    .format : string [dyn] > string

    optional.of optional.ofNonZeroValue : A > ?A
    optional.none : > ?A
    .hasValue : ?A > bool
    .value : ?A > A
    .or : ?A ?A > ?A
    .orValue : ?A A > A
    .first .last : [A] > ?A
    .unwrapOpt optional.unwrap : [?A] > [A]

    .isSorted : [T] > bool ; int uint double bool duration timestamp string bytes
    .min .max : [T] > T ; int uint double bool duration timestamp string bytes
    .sum : [T] > T ; int uint double duration
    .indexOf .lastIndexOf : [A] A > int
    sets.contains sets.equivalent sets.intersects : [A] [A] > bool

    isQuantity isURL isIP isCIDR isSemver ip.isCanonical : string > bool
    quantity : string > Quantity
    sign .asInteger : Quantity > int
    .isInteger : Quantity > bool
    .asApproximateFloat : Quantity > double
    .add .sub : Quantity T > Quantity ; Quantity int
    .isLessThan .isGreaterThan : T T > bool ; Quantity Semver
    .compareTo : T T > int ; Quantity Semver
    semver : string > Semver
    semver : string bool > Semver
    isSemver : string bool > bool
    .major .minor .patch : Semver > int
    url : string > URL
    .getScheme .getHost .getHostname .getPort .getEscapedPath : URL > string
    .getQuery : URL > {string,[string]}
    ip : string > IP
    .family : IP > int
    .isUnspecified .isLoopback .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast : IP > bool
    cidr : string > CIDR
    .ip : CIDR > IP
    .masked : CIDR > CIDR
    .prefixLength : CIDR > int
    .containsIP : CIDR T > bool ; IP string
    .containsCIDR : CIDR T > bool ; CIDR string
    format.named : string > ?Format
    format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName format.labelValue : > Format
    format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix : > Format
    format.uri format.uuid format.byte format.date format.datetime : > Format
    .validate : Format string > ?[string]

    .serviceAccount : Authorizer string string > Authorizer
    .path : Authorizer string > PathCheck
    .group : Authorizer string > GroupCheck
    .resource : GroupCheck string > ResourceCheck
    .subresource .namespace .name .fieldSelector .labelSelector : ResourceCheck string > ResourceCheck
    .check : T string > Decision ; PathCheck ResourceCheck
    .allowed .errored : Decision > bool
    .reason .error : Decision > string
";

enum Pattern {
    Parameter(usize),
    Named(&'static str),
    List(Box<Self>),
    Optional(Box<Self>),
    Map(Box<Self>, Box<Self>),
}

pub struct Signature {
    parameters: Vec<Pattern>,
    result: Pattern,
}

/// A method's name starts with a dot.
pub fn overloads(name: &str) -> &'static [Signature] {
    static ALL: LazyLock<BTreeMap<&str, Vec<Signature>>> = LazyLock::new(|| {
        let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (names, rest) in TABLE.lines().filter_map(|line| line.split_once(" : ")) {
            let (signature, choices) = rest.split_once(" ; ").unwrap_or((rest, "dyn"));
            for name in names.split_whitespace() {
                let signatures = choices
                    .split(' ')
                    .filter_map(|choice| Signature::parse(signature, choice));
                all.entry(name).or_default().extend(signatures);
            }
        }
        all
    });
    ALL.get(name).map_or(&[], Vec::as_slice)
}

type Bound<'a> = [Type<'a>; 2];

impl Signature {
    fn parse(text: &'static str, choice: &'static str) -> Option<Self> {
        let (parameters, result) = text.split_once("> ")?;
        Some(Self {
            parameters: parameters
                .split_whitespace()
                .map(|own| Pattern::parse(own, choice))
                .collect(),
            result: Pattern::parse(result, choice),
        })
    }

    /// The type of the result, if it takes these arguments.
    pub fn apply<'a>(&self, arguments: &[Type<'a>]) -> Option<Type<'a>> {
        let mut bound = [Type::Free, Type::Free];
        let mut pairs = self.parameters.iter().zip(arguments);
        let fits = self.parameters.len() == arguments.len()
            && pairs.all(|(pattern, argument)| pattern.bind(argument, &mut bound));
        fits.then(|| self.result.fill(&bound))
    }
}

impl Pattern {
    fn parse(text: &'static str, choice: &'static str) -> Self {
        let inner = |text| Box::new(Self::parse(text, choice));
        let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        if let Some(value) = text.strip_prefix('?') {
            Self::Optional(inner(value))
        } else if let Some(item) = between('[', ']') {
            Self::List(inner(item))
        } else if let Some((key, value)) = between('{', '}').and_then(|own| own.split_once(',')) {
            Self::Map(inner(key), inner(value))
        } else {
            match text {
                "T" => Self::parse(choice, ""),
                "A" => Self::Parameter(0),
                "B" => Self::Parameter(1),
                name => Self::Named(name),
            }
        }
    }

    fn bind<'a>(&self, argument: &Type<'a>, bound: &mut Bound<'a>) -> bool {
        match (self, argument) {
            (&Self::Parameter(index), _) => bound[index]
                .unify(argument)
                .map(|both| bound[index] = both)
                .is_some(),
            // It says nothing of the parameters inside it, unless that is that nothing is known.
            (Self::List(inner) | Self::Optional(inner) | Self::Map(_, inner), Type::Unknown) => {
                inner.bind(argument, bound)
            }
            (_, open) if open.is_open() => true,
            (Self::List(pattern), Type::List(inner))
            | (Self::Optional(pattern), Type::Optional(inner)) => pattern.bind(inner, bound),
            (Self::Map(key_pattern, value_pattern), Type::Map(key, value)) => {
                key_pattern.bind(key, bound) && value_pattern.bind(value, bound)
            }
            (Self::Named(_) | Self::Optional(_), _) => self.fill(bound).unify(argument).is_some(),
            _ => false,
        }
    }

    fn fill<'a>(&self, bound: &Bound<'a>) -> Type<'a> {
        match self {
            &Self::Parameter(index) => bound[index].clone(),
            Self::List(item) => Type::list(item.fill(bound)),
            Self::Optional(value) => Type::optional(value.fill(bound)),
            Self::Map(key, value) => Type::map(key.fill(bound), value.fill(bound)),
            Self::Named(name) => {
                let plain = [
                    Type::Dyn,
                    Type::Bool,
                    Type::Int,
                    Type::Uint,
                    Type::Double,
                    Type::STRING,
                    Type::Bytes,
                    Type::Duration,
                    Type::Timestamp,
                ];
                plain
                    .into_iter()
                    .find(|own| own.name() == *name)
                    .unwrap_or(Type::Opaque(name))
            }
        }
    }
}
