// Creates at most one maintenance window for a dialog, however often it is submitted.
/** @import {Labels} from "../types.js" */
import { get, post, remove } from "../api.js";
import { minute } from "../format.js";

/** @typedef {{exact: true, resource: string, metric?: string, labels?: Labels, alert: boolean, learn: boolean, comment: string}} WindowFields */

/** A retry within this time sends the same end, and so gets the same window. */
const retryPeriodMs = 5 * minute;

export class WindowRequest {
  #baseMs = 0;
  /** @type {Map<number, string>} The resource of each attempt, by its end. A failed attempt may have created its window. */
  #attempts = new Map();
  #attemptCount = 0;

  /**
   * @param {WindowFields} fields
   * @param {number} lengthMs
   * @returns {Promise<void>}
   */
  async submit(fields, lengthMs) {
    if (Date.now() - this.#baseMs > retryPeriodMs) this.#baseMs = Date.now();
    const endMs = this.#baseMs + lengthMs;
    this.#attempts.set(endMs, fields.resource);
    this.#attemptCount++;
    /** @type {{window: {id: string}}} */
    const created = await post("maintenance-windows", { ...fields, endMs });
    if (this.#attemptCount > 1) await this.deleteWindows(created.window.id);
  }

  /**
   * Deletes the windows that the attempts created.
   * @param {string} [keptId]
   * @returns {Promise<void>}
   */
  async deleteWindows(keptId) {
    /** @type {{windows: {id: string, resource: string, endMs: number}[]}} */
    const { windows } = await get("maintenance-windows");
    const created = windows.filter(({ id, resource, endMs }) => id !== keptId && this.#attempts.get(endMs) === resource);
    await Promise.all(created.map(({ id }) => remove(`maintenance-windows/${encodeURIComponent(id)}`)));
  }
}
