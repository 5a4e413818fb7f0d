import { stemmer } from "stemmer";
import { SYNONYMS } from "./synonyms.js";

/** English words that say nothing about a task. */
const STOP_WORDS = new Set(
  `a about above after again all also am an and any anything are as at be because been before being between both but by
  can could did do does doing during each few for from had has have having he hello help her here hi him his how i if in
  into is it its just know let like looking may me might more most much must my need no nor not now of off on once only
  or other our out over own please really s same shall she should so some something such t than thank thanks that the
  their them then there these they this those through to too under until up us very want was we were what when where
  which while who whom why will with would you your d ll m re ve`.split(/\s+/),
);

const RUNS =
  /([\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}ー]+)|\p{Lu}{2,}s?(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{M}]+|\p{Lu}|\p{N}+|[^\P{L}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]+/gu;
/** Words of one family often share this many letters where their stems differ: finance and financial. */
const START_LENGTH = 5;

const GROUP_OF = new Map(SYNONYMS.flatMap((group) => group.map((word) => [stemmer(word), `~${group[0]}`])));

/** Whether a term is only the start of a word. */
export const isWordStart = (term: string): boolean => term.endsWith("*");

/**
 * The terms of a text. Names are split at their punctuation and camel case, and a word gives its stem, its start and its
 * group of synonyms. Chinese, Japanese and Korean, which need not mark where words end, give each character and each
 * pair of neighbours.
 */
export function termsOf(text: string): string[] {
  const plain = text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC");
  const terms: string[] = [];
  for (const [run, unspaced] of plain.matchAll(RUNS)) {
    const word = run.toLowerCase();
    if (unspaced) {
      const letters = Array.from(unspaced);
      terms.push(
        ...letters.map((letter) => `${letter}*`),
        ...letters.slice(1).map((letter, index) => letters[index] + letter),
      );
    } else if (!STOP_WORDS.has(word)) {
      const stem = stemmer(word);
      const group = GROUP_OF.get(stem);
      terms.push(stem, `${word.slice(0, START_LENGTH)}*`, ...(group ? [group] : []));
    }
  }
  // GitHub is one word as much as two.
  for (const [word] of plain.matchAll(/(?<![a-zA-Z])[A-Z]?[a-z]+[A-Z][a-zA-Z]*/g))
    terms.push(stemmer(word.toLowerCase()));
  return terms;
}
