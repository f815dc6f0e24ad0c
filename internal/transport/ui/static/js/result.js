/** @import {Result} from "./types.js" */
import { ApiError } from "./api.js";

/**
 * Captures the failure of a call that the rest of a view does not depend on.
 * @template Value
 * @param {Promise<Value>} request
 * @returns {Promise<Result<Value>>}
 */
export async function captureFailure(request) {
  try {
    return { value: await request };
  } catch (error) {
    if (error instanceof ApiError) return { error };
    throw error;
  }
}
