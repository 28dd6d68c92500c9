// The traits that kernels commonly use. libcu++ has them all, but takes ten times as long as a small kernel to compile.
#pragma once

namespace std {
template <class _T, _T _Value> struct integral_constant {
  using value_type = _T;
  using type = integral_constant;
  static constexpr _T value = _Value;
  constexpr operator _T() const { return _Value; }
  constexpr _T operator()() const { return _Value; }
};
template <bool _Value> using bool_constant = integral_constant<bool, _Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;

template <bool, class _T = void> struct enable_if {};
template <class _T> struct enable_if<true, _T> { using type = _T; };
template <bool _If, class _T = void> using enable_if_t = typename enable_if<_If, _T>::type;
template <bool, class _Then, class _Else> struct conditional { using type = _Else; };
template <class _Then, class _Else> struct conditional<true, _Then, _Else> { using type = _Then; };
template <bool _If, class _Then, class _Else> using conditional_t = typename conditional<_If, _Then, _Else>::type;
template <class _T> _T&& declval();

#define PIPELINE_TRANSFORM(name)                         \
  template <class _T> struct name { using type = _T; }; \
  template <class _T> using name##_t = typename name<_T>::type;
PIPELINE_TRANSFORM(remove_const)
template <class _T> struct remove_const<const _T> { using type = _T; };
PIPELINE_TRANSFORM(remove_volatile)
template <class _T> struct remove_volatile<volatile _T> { using type = _T; };
PIPELINE_TRANSFORM(remove_reference)
template <class _T> struct remove_reference<_T&> { using type = _T; };
template <class _T> struct remove_reference<_T&&> { using type = _T; };
#undef PIPELINE_TRANSFORM
template <class _T> struct remove_cv : remove_const<remove_volatile_t<_T>> {};
template <class _T> using remove_cv_t = typename remove_cv<_T>::type;

template <class _T, class _Plain> struct _Pointee { using type = _T; };
template <class _T, class _To> struct _Pointee<_T, _To*> { using type = _To; };
template <class _T> struct remove_pointer : _Pointee<_T, remove_cv_t<_T>> {};
template <class _T> using remove_pointer_t = typename remove_pointer<_T>::type;

template <class _T> _T _by_value(_T);
template <class _T> struct decay { using type = decltype(_by_value(declval<_T>())); };
template <> struct decay<void> { using type = void; };
template <class _T> using decay_t = typename decay<_T>::type;
template <class _T, class... _Rest> struct common_type : decay<_T> {};
template <class _A, class _B, class... _Rest>
struct common_type<_A, _B, _Rest...> : common_type<decltype(true ? declval<_A>() : declval<_B>()), _Rest...> {};
template <class... _Each> using common_type_t = typename common_type<_Each...>::type;

template <class _A, class _B> constexpr bool is_same_v = false;
template <class _A> constexpr bool is_same_v<_A, _A> = true;
template <class _A, class _B> struct is_same : bool_constant<is_same_v<_A, _B>> {};
template <class _T, class... _Each> constexpr bool _is_one_of = (is_same_v<remove_cv_t<_T>, _Each> || ...);

#define PIPELINE_PREDICATE(name, ...)                          \
  template <class _T> constexpr bool name##_v = (__VA_ARGS__); \
  template <class _T> struct name : bool_constant<name##_v<_T>> {};
PIPELINE_PREDICATE(is_void, _is_one_of<_T, void>)
PIPELINE_PREDICATE(is_const, !is_same_v<_T, remove_const_t<_T>>)
PIPELINE_PREDICATE(is_reference, !is_same_v<_T, remove_reference_t<_T>>)
PIPELINE_PREDICATE(is_pointer, !is_same_v<_T, remove_pointer_t<_T>>)
PIPELINE_PREDICATE(is_class, __is_class(_T))
PIPELINE_PREDICATE(is_enum, __is_enum(_T))
PIPELINE_PREDICATE(is_floating_point, _is_one_of<_T, float, double, long double>)
PIPELINE_PREDICATE(is_unsigned, _is_one_of<_T, bool, char16_t, char32_t, unsigned char, unsigned short, unsigned,
                                           unsigned long, unsigned long long>)
PIPELINE_PREDICATE(is_integral,
                   is_unsigned_v<_T> || _is_one_of<_T, char, wchar_t, signed char, short, int, long, long long>)
PIPELINE_PREDICATE(is_arithmetic, is_integral_v<_T> || is_floating_point_v<_T>)
PIPELINE_PREDICATE(is_signed, is_arithmetic_v<_T> && !is_unsigned_v<_T>)
#undef PIPELINE_PREDICATE
}  // namespace std
