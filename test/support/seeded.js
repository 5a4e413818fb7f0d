import fc from "fast-check";

/** Property tests are seeded and quick. FUZZ_SEED and FUZZ_RUNS turn them into a longer search. */
export const holds = (...args) => holdsIn(500, ...args);

/** The same with fewer runs, for large inputs. */
export function holdsIn(runs, ...args) {
  const check = args.pop();
  fc.assert(
    fc.property(...args, (...values) => void check(...values)),
    { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? runs) },
  );
}

/** A text with a few characters dropped, replaced or put in. */
export const damaged = (texts, pieces) =>
  fc
    .tuple(texts, fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom("", ...pieces)), { maxLength: 3 }))
    .map(([text, edits]) =>
      edits.reduce((rest, [place, cut, piece]) => {
        const at = place % (rest.length + 1);
        return rest.slice(0, at) + piece + rest.slice(at + cut);
      }, text),
    );
