/** The sending side of an event emitter. A part declares the events that it sends, and no others. */
export interface Emitter<Events extends Record<string, unknown[]>> {
  emit(...event: { [Name in keyof Events]: [name: Name, ...args: Events[Name]] }[keyof Events]): unknown;
}
