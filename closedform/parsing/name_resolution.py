"""Resolve a WORD token to a name, a product of juxtaposed names, a constant or a function call."""

import re
from itertools import islice

import sympy
from lark import Token, Tree
from sympy.core.function import AppliedUndef

from closedform.algebra.sympy_functions import BinaryEntropy
from closedform.errors import TooLarge, format_suggestion
from closedform.limits import MAX_NESTING
from closedform.parsing import bounded_arithmetic
from closedform.parsing.bounded_arithmetic import (
    FUNCTIONS,
    SYMPY_FUNCTIONS,
    BuiltinFunction,
    Value,
    build_or_raise,
)
from closedform.parsing.expressions import ArithmeticParser, FactorQueue
from closedform.parsing.identifiers import (
    GREEK_NAMES,
    canonicalize_name,
    convert_to_greek_letter,
    find_splits,
)
from closedform.parsing.parse_errors import (
    NESTING_LIMIT_MESSAGE,
    Node,
    ParseError,
    get_position,
    reject_decimal_comma,
    truncate_text,
)
from closedform.parsing.syntax_tree import (
    Factor,
    format_subscript,
    get_separators,
    is_group,
    is_token,
    split_comma_list,
    unwrap_group,
)

_MAX_JOINED_WORDS = 8


def join_subscript(word: str, subscript: Node | None) -> str:
    """Join `word` and `subscript`. A subscript with arithmetic gives a name that is never defined."""
    return str(word) if subscript is None else f"{word}_{format_subscript(subscript) or '{...}'}"


def peek_parentheses(queue: FactorQueue) -> Tree[Token] | None:
    """Return the parenthesized group at the front of `queue`, unless an operator precedes it."""
    if queue and queue[0].operator is None and is_group(queue[0].atom, "("):
        return queue[0].atom
    return None


class ExpressionParser(ArithmeticParser):
    """The parser of scalar expressions."""

    def look_up_name(self, name: str, location: Node) -> Value | None:
        """Return the value of `name` in the scope, or None, and record the name as used."""
        matches = self.scope.find_matches(name)
        if len(matches) > 1:
            raise ParseError(location, f"{name} could be {' or '.join(matches)}. Spell it as one of them.")
        self.scope.used_names.update(matches)
        return self.scope.names[matches[0]] if matches else None

    def is_known_name(self, word: str, subscript: Node | None) -> bool:
        return bool(self.scope.find_matches(join_subscript(word, subscript)))

    def is_valid_segment(self, segment: str, factor: Factor | None) -> bool:
        """Return whether `segment` can be one of several juxtaposed names. `factor` is given for the last
        only.
        """
        if factor is None:
            return segment == "π" or self.is_known_name(segment, None)
        return (
            segment == "π"
            or (segment == "e" and bool(factor.scripts))
            or self.is_known_name(segment, factor.subscript)
        )

    def split_word(self, word: Token, factor: Factor) -> list[Token]:
        if self.scope.is_open or self.is_known_name(word, factor.subscript):
            return [word]
        # \beta is one name, even if b, e, t and a are all defined.
        if word in GREEK_NAMES and self.text[get_position(word)] == "\\":
            return [word]
        splits = find_splits(
            word, lambda segment, is_last: self.is_valid_segment(segment, factor if is_last else None)
        )
        if splits and word == "pi":
            splits.append(["π"])
        if len(splits) > 1:
            alternatives = " or as ".join("*".join(segments) for segments in splits)
            raise ParseError(word, f"{word} can be read as {alternatives}. Write one of them.")
        return [word.update(value=segment) for segment in splits[0]] if splits else [word]

    def parse_word(self, word: Token, factor: Factor, queue: FactorQueue) -> Value:
        if function := self.find_function(word, factor.subscript, queue):
            return self.parse_call(function, word, factor, queue)
        first, *others = self.split_word(word := self.join_words(word, factor, queue), factor)
        if others:
            last = Factor(others[-1], factor.subscript, factor.scripts)
            queue.extendleft(reversed([*map(Factor, others[:-1]), last]))
            factor.subscript, factor.scripts = None, []
            return self.parse_word(first, factor, queue)
        return self.parse_name(word, factor, queue)

    def join_words(self, word: Token, factor: Factor, queue: FactorQueue) -> Token:
        r"""Join \Delta t into the known name Δt, unless the first letter is itself a known name."""
        if not queue or self.is_known_name(word, factor.subscript):
            return word
        name, last = convert_to_greek_letter(word), factor
        for count, following in enumerate(islice(queue, _MAX_JOINED_WORDS), 1):
            if (
                last.scripts
                or last.subscript is not None
                or following.operator
                or not is_token(following.atom, "WORD")
            ):
                break
            name, last = name + convert_to_greek_letter(following.atom), following
            if not name.isascii() and self.scope.find_matches(join_subscript(name, last.subscript)):
                for _ in range(count):
                    queue.popleft()
                factor.subscript, factor.scripts = last.subscript, last.scripts
                return word.update(value=name)
        return word

    def parse_name(self, word: Token, factor: Factor, queue: FactorQueue) -> Value:
        name = join_subscript(word, factor.subscript)
        value = self.look_up_name(name, word)
        bracket = None if factor.scripts else peek_parentheses(queue)
        if isinstance(value, AppliedUndef) and bracket and self.are_declared_arguments(value, bracket):
            factor.scripts = self.pop_argument_list(queue).scripts
        if value is not None:
            return value
        if canonicalize_name(name) == "pi":
            return sympy.pi
        if bracket and self.looks_like_call(name, bracket):
            raise ParseError(
                word,
                f"{truncate_text(name)} is not a known function.{format_suggestion(name, FUNCTIONS)} "
                f"The functions are {', '.join(FUNCTIONS)}. For a product, write * before the bracket.",
            )
        if self.scope.is_open and name[0].isalpha() and "{" not in name:
            return self.new_symbols.setdefault(canonicalize_name(name), sympy.Symbol(name.replace(",", "_")))
        if name == "e" and factor.scripts:
            return sympy.E
        names = list(self.scope.names)
        remedy = f"The names are {', '.join(names[:40])}." if names else "Only numbers are allowed here."
        hint = (
            " For Euler's number write exp(1)."
            if name == "e"
            else format_suggestion(truncate_text(name), names)
        )
        if self.scope.suggests_renaming and name != "e" and (len(name) == 1 or name in GREEK_NAMES):
            is_length = name in ("n", "N", "m", "t", "ell", "ℓ") or not self.scope.parameters
            key, spelling = "L" if is_length else self.scope.parameters[0], "\\" * (len(name) > 1) + name
            hint += f" If it is the paper's letter for {key}, write names = {{ {key} = '{spelling}' }}."
        raise ParseError(word, f"{truncate_text(name)} is not a known name.{hint} {remedy}")

    def looks_like_call(self, name: str, bracket: Tree[Token]) -> bool:
        contents = unwrap_group(bracket, "(")
        if get_separators(contents):
            return True
        stem = re.split(r"[\d_]", canonicalize_name(name))[0]
        is_adjacent = not self.text[get_position(bracket) - 1].isspace()
        is_lone_name = len(contents) == 1 and is_token(contents[0], "WORD")
        return is_adjacent and (is_lone_name or (len(stem) > 1 and stem not in GREEK_NAMES))

    def are_declared_arguments(self, function: AppliedUndef, bracket: Tree[Token]) -> bool:
        """Return True for the call g(p, q), and False for the product g(1 - g)."""
        arguments = tuple(map(self.parse_value, split_comma_list(unwrap_group(bracket, "("), bracket)))
        if arguments == function.args:
            return True
        if len(arguments) == 1 and (
            arguments[0].has(function) or (len(function.args) > 1 and arguments[0].args)
        ):
            return False
        raise ParseError(bracket, f"The function is {function}. Give it those arguments, or * for a product.")

    def find_function(self, word: str, subscript: Node | None, queue: FactorQueue) -> BuiltinFunction | None:
        """Return the function that `word` names, unless a name in the scope shadows it."""
        if self.is_known_name(word, subscript):
            return None
        name = canonicalize_name(join_subscript(word, subscript))
        if name == "log":
            self.used_bare_log = True
            base = sympy.S(self.scope.log_base)
            return BuiltinFunction(lambda x, base=base: bounded_arithmetic.build_logarithm(x, base), 1, 2)
        if word == "log" and subscript is not None:
            base = self.parse_log_argument(self.get_single_item(unwrap_group(subscript), subscript))
            return BuiltinFunction(lambda x: bounded_arithmetic.build_logarithm(x, base))
        return FUNCTIONS.get(name) or SYMPY_FUNCTIONS.get(name)

    def parse_log_argument(self, node: Node) -> Value:
        """Parse an argument of a logarithm. In log(e), an undeclared e is Euler's number."""
        if node == "e" and not self.scope.is_open and not self.is_known_name("e", None):
            return sympy.E
        return self.parse_value(node)

    def pop_argument_list(self, queue: FactorQueue) -> Factor:
        """Pop the argument list of a call from `queue`. Its exponents apply to the result of the call."""
        bracket = queue.popleft()
        if bracket.subscript is not None:
            raise ParseError(bracket.subscript, "Only a name can take a subscript. Remove it.")
        return bracket

    def parse_call(self, function: BuiltinFunction, word: Token, factor: Factor, queue: FactorQueue) -> Value:
        if not queue or queue[0].operator is not None:
            raise ParseError(word, f"{word} is a function. Give it an argument, as in {word}(p).")
        if is_group(queue[0].atom, "(", "[", "{", "set"):
            bracket = self.pop_argument_list(queue)
            nodes = split_comma_list(bracket.atom.children[1:-1], bracket.atom)  # type: ignore[union-attr]
            if word == "log" and len(nodes) == 2 and is_token(nodes[0], "NUMBER"):
                reject_decimal_comma(self.text, get_position(nodes[1]) - 1)
            parse_argument = self.parse_log_argument if word.startswith("l") else self.parse_value
            arguments, result_scripts = [*map(parse_argument, nodes)], bracket.scripts
        else:
            arguments, result_scripts = [self.parse_bare_argument(word, queue)], []
        value = build_or_raise(word, function, *arguments)
        if function is FUNCTIONS["sqrt"]:
            self.radicands += arguments
        elif word.lower().startswith(("log", "ln", "lg")):
            self.log_arguments += arguments
        elif isinstance(value, sympy.Expr) and isinstance(
            entropy := value / self.scope.entropy_scale, BinaryEntropy
        ):
            self.entropies.append(entropy)
        if factor.scripts:
            exponent = self.apply_scripts(sympy.Dummy(), factor.scripts).as_base_exp()[1]
            if exponent.is_negative or factor.scripts[0].atom is None:
                raise ParseError(word, f"This could be an inverse function or a power. Write 1/{word}(...).")
            value = self.apply_scripts(value, factor.scripts)
        factor.scripts = result_scripts
        return value

    def parse_bare_argument(self, word: Token, queue: FactorQueue) -> Value:
        r"""Parse an argument without brackets, such as the p of \log p or the 2t of \sin 2t."""
        first = queue[0].copy()
        if word.startswith("l") and first.atom == "e" and not first.scripts and first.subscript is None:
            value = self.parse_log_argument(queue.popleft().atom)
        else:
            value = self.parse_factor(queue)
        is_angle = word.startswith(("sin", "cos", "tan")) and is_token(first.atom, "NUMBER")
        if is_angle and queue and queue[0].operator is None and self.is_plain_name(queue):
            value = build_or_raise(word, bounded_arithmetic.multiply_values, value, self.parse_factor(queue))
        if queue and queue[0].operator != "*" and not self.starts_call(queue):
            raise ParseError(
                queue[0].atom, f"The extent of the argument of {word} is ambiguous. Put it in brackets."
            )
        return value

    def starts_call(self, queue: FactorQueue) -> bool:
        atom = queue[0].atom
        return is_token(atom, "WORD") and self.find_function(atom, queue[0].subscript, queue) is not None

    def is_plain_name(self, queue: FactorQueue) -> bool:
        return is_token(queue[0].atom, "WORD") and not self.starts_call(queue)

    def regroup_exponents(self, factor: Factor, queue: FactorQueue) -> None:
        for index, script in enumerate(factor.scripts):
            word = script.atom
            if not is_token(word, "WORD"):
                continue
            if self.find_function(word, None, queue):
                if script is factor.scripts[-1] and (bracket := peek_parentheses(queue)):
                    script.atom = Tree("product", [word, bracket])
                    factor.scripts += self.pop_argument_list(queue).scripts
            elif len(segments := self.split_word(word, Factor(word))) > 1:
                if "\\" not in self.text:
                    raise ParseError(word, "The extent of this exponent is ambiguous. Use brackets.")
                script.atom = segments[0]
                remaining_factors = [
                    *map(Factor, segments[1:-1]),
                    Factor(segments[-1], None, factor.scripts[index + 1 :]),
                ]
                queue.extendleft(reversed(remaining_factors))
                del factor.scripts[index + 1 :]
        if len(factor.scripts) > MAX_NESTING:
            raise ParseError(factor.atom, NESTING_LIMIT_MESSAGE, TooLarge)
