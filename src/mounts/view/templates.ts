import { fitOfFixed, fixedPartsOf } from "./names.js";

interface Template {
  mountId: string;
  fixed: string[];
  position: number;
}

/** A table's resource templates, by the text before their first variable. A URI is tried only on those that it starts with. */
export class TemplateIndex {
  readonly #byStart = new Map<string, Template[]>();
  readonly #lengths = new Set<number>();
  #count = 0;

  add(uriTemplate: string, mountId: string): void {
    const fixed = fixedPartsOf(uriTemplate);
    const [start = ""] = fixed;
    const template = { mountId, fixed, position: this.#count++ };
    if (!this.#byStart.get(start)?.push(template)) this.#byStart.set(start, [template]);
    this.#lengths.add(start.length);
  }

  /** The mount of the template whose fixed parts account for most of a URI. Of two that fit equally, the earlier one. */
  ownerOf(uri: string): string | undefined {
    let best: Template | undefined;
    let bestFit = -1;
    for (const length of this.#lengths) {
      for (const template of (length <= uri.length && this.#byStart.get(uri.slice(0, length))) || []) {
        const fit = fitOfFixed(template.fixed, uri);
        if (fit > bestFit || (fit === bestFit && best && template.position < best.position))
          [best, bestFit] = [template, fit];
      }
    }
    return best?.mountId;
  }
}
