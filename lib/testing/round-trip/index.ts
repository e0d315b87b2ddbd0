export { checkRoundTrip, RoundTripError, type RoundTripOptions } from './check-round-trip.js';
